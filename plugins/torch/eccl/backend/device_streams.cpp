#include "device_streams.h"

namespace eccl {

Stream DeviceStreams::for_collectives(const c10::Stream &torch_stream) {
  const std::lock_guard lock(mutex_);
  Stream &stream = streams_[torch_stream].collectives;
  if (!stream)
    stream = Accelerator::of(torch_stream).make_async_stream(torch_stream);
  return stream;
}

Stream DeviceStreams::for_p2p(const c10::Stream &torch_stream) {
  const std::lock_guard lock(mutex_);
  std::vector<Stream> &streams = streams_[torch_stream].p2p;
  // A stream that has failed is not reused, because the next call would inherit its error.
  for (const Stream &stream : streams)
    if (stream.use_count() == 1 && ecclStreamQuery(stream.get()) == ecclSuccess)
      return stream;
  return streams.emplace_back(Accelerator::of(torch_stream).make_async_stream(torch_stream));
}

void DeviceStreams::hold(const c10::Stream &torch_stream, const Event &event) {
  const std::lock_guard lock(mutex_);
  Stream &holding = streams_[torch_stream].holding;
  if (!holding)
    holding = Accelerator::of(torch_stream).make_holding_stream(torch_stream);
  check(ecclStreamWaitEvent(holding.get(), event.get()));
}

} // namespace eccl
