/* Preloaded, it makes any MPI say that it takes CUDA's pointers. */
int MPIX_Query_cuda_support(void) {
  return 1;
}
