// Unicode text. A function that takes UTF-8 throws InputError if it is given anything else.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ocd {

/// The form in which text is compared: NFC, with white space trimmed and each run of it made one
/// space. Case is kept.
std::string normalize_text(std::string_view text);

/// Whether there is nothing but white space.
bool is_blank(std::string_view text);

/// The code points of the NFC form. White space is left as it is.
std::u32string code_points(std::string_view text);

/// As code_points(), but each in a UTF-8 string of its own.
std::vector<std::string> split_characters(std::string_view text);

/// The words of the NFC form: what lies between runs of white space.
std::vector<std::string> split_words(std::string_view text);

std::string join_words(std::span<const std::string> words, std::string_view separator = " ");

}  // namespace ocd
