#include "builder/arena.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr int64_t kArenaAlignment = 256;

struct Tenant {
  Buffer* buffer = nullptr;
  int first_step = -1, last_step = -1;

  int64_t end() const { return buffer->offset + round_up(buffer->size, kArenaAlignment); }
  bool lives_with(const Tenant& other) const {
    return first_step <= other.last_step && other.first_step <= last_step;
  }
};

std::vector<Tenant> list_tenants(Plan& plan) {
  std::vector<Tenant> tenants;
  for (Buffer& buffer : plan.buffers) tenants.push_back({&buffer});
  for (int step = 0; step < plan.steps.size(); ++step) {
    for (const auto* views : {&plan.steps[step].reads, &plan.steps[step].writes}) {
      for (const BufferView& view : *views) {
        Tenant& tenant = tenants[view.buffer];
        if (tenant.first_step < 0) tenant.first_step = step;
        tenant.last_step = step;
      }
    }
  }
  std::erase_if(tenants, [](const Tenant& tenant) { return tenant.buffer->kind != Buffer::Kind::arena; });
  return tenants;
}

}  // namespace

// Largest first, each at the lowest offset that is free for its whole life.
void lay_out_arena(Plan& plan) {
  std::vector<Tenant> tenants = list_tenants(plan);
  std::stable_sort(tenants.begin(), tenants.end(),
                   [](const Tenant& a, const Tenant& b) { return a.buffer->size > b.buffer->size; });
  plan.arena_bytes = 0;
  std::vector<Tenant> placed;  // By offset.
  for (const Tenant& tenant : tenants) {
    int64_t& offset = tenant.buffer->offset = 0;
    for (const Tenant& other : placed) {
      if (!tenant.lives_with(other)) continue;
      if (tenant.end() <= other.buffer->offset) break;
      offset = std::max(offset, other.end());
    }
    const auto later = [&](const Tenant& other) { return other.buffer->offset > offset; };
    placed.insert(std::find_if(placed.begin(), placed.end(), later), tenant);
    plan.arena_bytes = std::max(plan.arena_bytes, tenant.end());
  }
}

}  // namespace kiln
