target_sources(eccl_objects PRIVATE crew.c queue.c registry.c)
