#pragma once

#include "passes/precision_plan.h"
#include "precision/ports.h"

namespace kiln::precision {

// One build's way from a request to a plan. It refers to the request and the workshop.
class Chooser {
 public:
  // Checks the request, and reads its data once.
  Chooser(Graph imported, const Request& request, const Workshop& workshop);

  // Differs for requests or data that could give another plan.
  std::string fingerprint() const;

  // Simplifies the graph, and calibrates and measures as far as the request needs.
  PrecisionPlan choose();

  // Tunes the engine for the chosen plan, with the inputs and outputs in the types and formats asked for.
  Plan build(PrecisionPlan plan);

  const Graph& graph() const { return graph_; }        // What the plan is for, once it is chosen.
  const PortChoices& ports() const { return ports_; }  // With their scales, once it is built.
  const Findings& findings() const { return findings_; }
  const std::optional<Dataset>& data() const { return data_; }

 private:
  Precision usable(Precision wanted) const;
  std::set<ValueId> apply_layer_precisions(PrecisionPlan& plan) const;
  bool is_coded_input(ValueId value) const;
  std::set<ValueId> quantizable_products(const PrecisionPlan& plan) const;
  void check_calibration(const PrecisionPlan& plan, Precision precision, bool has_forced,
                         bool has_optional) const;
  PrecisionPlan calibrated(PrecisionPlan plan, const std::set<ValueId>& forced,
                           const std::set<ValueId>& optional);

  Graph graph_;
  const Request& request_;
  const Workshop& workshop_;
  PortChoices ports_;
  std::optional<Dataset> data_;
  std::optional<std::string> cache_;       // The text of the calibration cache.
  Precision quantized_ = Precision::int8;  // Or fp8: a build has one of the two.
  Method method_;
  Findings findings_;
};

}  // namespace kiln::precision
