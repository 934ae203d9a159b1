// ocd oracle REFERENCE HYPOTHESIS [--json]
#include <nlohmann/json.hpp>

#include <iostream>
#include <memory>

#include "host/data/text.hpp"
#include "host/tasks/oracle_table.hpp"
#include "tools/ocd/commands.hpp"

namespace ocd {
namespace {

constexpr const char* kOracleFooter =
    R"(A row is a prefix of the hypothesis, named by its last character, and a column a prefix of the
reference. A star marks each row's least distance. The characters that follow those columns in the
reference are the targets that OCD trains on; </s> is the end token.

Example:
  ocd oracle SUNDAY SATURDAY)";

struct OracleArguments {
  std::string reference;
  std::string hypothesis;
  bool json = false;
};

std::string visible(const std::string& token) {
  return is_blank(token) ? "␣" : token;
}

void print_text(const OracleTable& table, std::string_view hypothesis) {
  std::vector<std::string> labels = split_characters(hypothesis);
  labels.insert(labels.begin(), "");
  const std::size_t digits =
      std::to_string(std::max(labels.size() - 1, table.reference.size())).size();
  std::cout << std::string(digits + 3, ' ');
  for (const std::string& token : table.reference) {
    std::cout << std::string(digits, ' ') << visible(token) << ' ';
  }
  std::cout << " targets\n";
  for (std::size_t i = 0; const OracleTable::Row& row : table.rows) {
    std::string line = i == 0 ? " " : visible(labels[i]);
    ++i;
    for (const int distance : row.distances) {
      const std::string number = std::to_string(distance);
      line += std::string(digits + 1 - number.size(), ' ') + number +
              (distance == row.minimum ? '*' : ' ');
    }
    for (const std::string& token : row.targets) {
      line += ' ' + visible(token);
    }
    std::cout << line << '\n';
  }
}

void print_json(const OracleTable& table) {
  const char* separator = R"({"rows":[)";
  for (const auto& [prefix, distances, minimum, targets] : table.rows) {
    std::cout << std::exchange(separator, ",")
              << nlohmann::ordered_json{{"prefix", prefix},
                                        {"distances", distances},
                                        {"min", minimum},
                                        {"targets", targets}}
                     .dump();
  }
  std::cout << "]}\n";
}

}  // namespace

void add_oracle_command(CLI::App& app) {
  const auto arguments = std::make_shared<OracleArguments>();
  CLI::App* command =
      app.add_subcommand("oracle", "The edit-distance table and OCD targets of two strings");
  command->add_option("REFERENCE", arguments->reference, "What should be written")
      ->required()
      ->type_name("");
  command->add_option("HYPOTHESIS", arguments->hypothesis, "What was written")
      ->required()
      ->type_name("");
  command->add_flag("--json", arguments->json, "Print JSON");
  command->footer(kOracleFooter);
  command->callback([arguments] {
    const OracleTable table = oracle_table(arguments->reference, arguments->hypothesis);
    arguments->json ? print_json(table) : print_text(table, arguments->hypothesis);
  });
}

}  // namespace ocd
