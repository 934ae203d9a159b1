#include "host/training/progress.hpp"

#include <cmath>
#include <iomanip>

#include "ops/message.hpp"

namespace ocd {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{100};
constexpr const char* kEraseLine = "\r\x1b[K";

std::string fixed(double value, int decimals) {
  return message(std::fixed, std::setprecision(decimals), value);
}

std::string percent(const EditCounts& counts) {
  const std::optional<double> rate = counts.rate();
  return rate ? fixed(100 * *rate, 2) + '%' : message(counts.errors(), " errors");
}

}  // namespace

void Progress::draw(const std::string& status) {
  if (columns_ > 0) {
    out_ << kEraseLine + status.substr(0, columns_ - 1) << std::flush;
  }
}

bool Progress::redraw_is_due() {
  if (columns_ == 0 || Clock::now() < drawn_ + kRedrawInterval) {
    return false;
  }
  drawn_ = Clock::now();
  return true;
}

void Progress::note(const std::string& line) {
  draw("");
  drawn_ = {};
  out_ << line + '\n' << std::flush;
}

void Progress::activity(const std::string& what, Index done, Index total) {
  if (redraw_is_due()) {
    draw(message(what, ' ', done, '/', total));
  }
}

void Progress::begin(Index done, Index total) {
  first_ = done;
  total_ = total;
  began_ = Clock::now();
}

double Progress::seconds() const {
  return std::chrono::duration<double>(Clock::now() - began_).count();
}

std::string Progress::time_left(Index done) const {
  const auto left = std::llround(seconds() * static_cast<double>(total_ - done) /
                                 static_cast<double>(done - first_));
  const std::string hours =
      left >= 3600 ? message(left / 3600, ':', left / 600 % 6 == 0 ? "0" : "") : "";
  return message(hours, left / 60 % 60, ':', std::setfill('0'), std::setw(2), left % 60, " left");
}

void Progress::step(Index done) {
  if (redraw_is_due()) {
    draw(message(100 * done / total_, "% ", time_left(done), validation_, training_));
  }
}

void Progress::report(const TrainingReport& report) {
  training_ =
      message("  loss ", fixed(report.loss, 4), "  length ", fixed(report.length_ratio, 2),
              "  capped ", fixed(100 * report.capped, 0), "%  set ", fixed(report.set_size, 2));
  if (columns_ == 0) {
    note(message("step ", report.step, '/', total_, training_, "  ",
                 fixed(report.utterances_per_second, 0), " utt/s  ", time_left(report.step)));
  }
}

void Progress::report(const ValidationReport& report) {
  const auto& [rates, utterances, capped] = report.evaluation;
  validation_ = "  WER " + percent(rates.words);
  note(message("step ", report.step, '/', total_, "  valid WER ", percent(rates.words), "  CER ",
               percent(rates.characters), capped > 0 ? message("  ", capped, " cut off") : "",
               report.best ? "  (best)" : "", "\n    said:  ", report.reference,
               "\n    heard: ", report.hypothesis));
}

}  // namespace ocd
