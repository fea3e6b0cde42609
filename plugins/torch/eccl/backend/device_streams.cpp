#include "device_streams.h"

namespace eccl {

Stream DeviceStreams::for_collectives(const c10::Stream &queue) {
  const std::lock_guard lock(mutex_);
  Stream &stream = queues_[queue].collectives;
  if (!stream)
    stream = Accelerator::of(queue).make_follower(queue);
  return stream;
}

Stream DeviceStreams::for_messages(const c10::Stream &queue) {
  const std::lock_guard lock(mutex_);
  std::vector<Stream> &streams = queues_[queue].messages;
  // A stream that has failed would pass its error on.
  for (const Stream &stream : streams)
    if (stream.use_count() == 1 && ecclStreamQuery(stream.get()) == ecclSuccess)
      return stream;
  return streams.emplace_back(Accelerator::of(queue).make_follower(queue));
}

void DeviceStreams::hold(const c10::Stream &queue, const Event &event) {
  const std::lock_guard lock(mutex_);
  Stream &holder = queues_[queue].holder;
  if (!holder)
    holder = Accelerator::of(queue).make_holder(queue);
  check(ecclStreamWaitEvent(holder.get(), event.get()));
}

} // namespace eccl
