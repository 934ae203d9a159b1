// What training tells the person who watches it.
#pragma once

#include <chrono>
#include <ostream>
#include <string>

#include "host/training/transcriber.hpp"

namespace ocd {

/// Means over the updates since the last report.
struct TrainingReport {
  Index step;
  double loss;  ///< For each trained step.
  double learning_rate;
  double gradient_norm;
  double length_ratio;  ///< Roll-in length over reference length: near 1 once the model can stop.
  double capped;        ///< The share of roll-ins that were cut off.
  double set_size;      ///< The mean number of optimal tokens: near 1 once roll-ins stay on track.
  double utterances_per_second;
};

struct ValidationReport {
  Index step;
  Evaluation evaluation;
  bool best;
  std::string reference;  ///< Of one sample utterance.
  std::string hypothesis;
};

/// A terminal gets one status line that is redrawn, under the validations so far. Anything else
/// gets a plain line for each report.
class Progress {
 public:
  /// `columns` is the terminal's width, or 0 if `out` is not one.
  Progress(std::ostream& out, int columns) : out_(out), columns_(columns) {}
  ~Progress() { draw(""); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void note(const std::string& line);

  /// Passing news, which only a terminal shows.
  void activity(const std::string& what, Index done, Index total);

  void begin(Index done, Index total);
  void step(Index done);
  void report(const TrainingReport& report);
  void report(const ValidationReport& report);

  /// Since `begin`.
  double seconds() const;

 private:
  using Clock = std::chrono::steady_clock;

  bool redraw_is_due();
  std::string time_left(Index done) const;
  void draw(const std::string& status);

  std::ostream& out_;
  int columns_;
  Index first_ = 0;
  Index total_ = 0;
  Clock::time_point began_;
  Clock::time_point drawn_;
  std::string training_;
  std::string validation_;
};

}  // namespace ocd
