#pragma once

#include <kiln/kiln.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "api/runtime/device_choice.h"
#include "plan/engine_file.h"
#include "runtime/engine.h"

// A plan, which is put on a device only when a context asks for that.
struct kiln_engine {
 public:
  explicit kiln_engine(kiln::Plan plan, kiln::Attachments attachments = {});

  const kiln::Plan& plan() const { return *plan_; }
  const kiln::Attachments& attachments() const { return attachments_; }
  std::shared_ptr<const kiln::Engine> on_device(const kiln::api::DeviceChoice& choice) const;
  const std::string& description() const;

 private:
  std::shared_ptr<const kiln::Plan> plan_;
  kiln::Attachments attachments_;
  mutable std::mutex mutex_;
  mutable std::map<int, std::shared_ptr<const kiln::Engine>> loaded_;  // By GPU, or by thread count.
  mutable std::string description_;
};
