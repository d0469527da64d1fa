#include "runtime/engine.h"

#include "plan/validate.h"

namespace kiln {

Engine::Engine(std::shared_ptr<const Plan> plan, std::shared_ptr<Device> device)
    : plan_(std::move(plan)), device_(std::move(device)) {
  validate(*plan_);
  executable_ = device_->load(plan_);
  for (const Buffer& buffer : plan_->buffers) {
    constants_.push_back(buffer.kind == Buffer::Kind::constant ? device_->share(buffer.data) : nullptr);
  }
}

}  // namespace kiln
