#include "host/data/text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <new>

#include "host/common/error.hpp"

namespace ocd {
namespace {

/// Unicode's White_Space property.
bool is_space(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(point));
  return (point >= U'\t' && point <= U'\r') || point == U'\x85' ||
         category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

std::string to_utf8(char32_t point) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(point), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

std::u32string from_utf8(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  std::u32string points;
  for (utf8proc_ssize_t at = 0; at < std::ssize(text);) {
    utf8proc_int32_t point = 0;
    at += utf8proc_iterate(bytes + at, std::ssize(text) - at, &point);
    if (point < 0) {
      throw InputError("the text is not UTF-8; convert it, for example with iconv");
    }
    if (point == 0) {
      throw InputError("the text holds a NUL, so it is damaged or is not UTF-8");
    }
    points.push_back(static_cast<char32_t>(point));
  }
  return points;
}

}  // namespace

bool is_blank(std::string_view text) {
  return std::ranges::all_of(from_utf8(text), is_space);
}

std::u32string code_points(std::string_view text) {
  from_utf8(text);  // Throws on bad text, which utf8proc_NFC would not tell from a lack of memory.
  const std::unique_ptr<void, void (*)(void*)> composed(
      utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(std::string(text).c_str())),
      std::free);
  if (!composed) {
    throw std::bad_alloc();
  }
  return from_utf8(static_cast<const char*>(composed.get()));
}

std::vector<std::string> split_characters(std::string_view text) {
  const std::u32string points = code_points(text);
  std::vector<std::string> characters(points.size());
  std::ranges::transform(points, characters.begin(), to_utf8);
  return characters;
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  for (const char32_t point : code_points(text)) {
    if (is_space(point)) {
      in_word = false;
    } else if (in_word) {
      words.back() += to_utf8(point);
    } else {
      words.push_back(to_utf8(point));
      in_word = true;
    }
  }
  return words;
}

std::string join_words(std::span<const std::string> words, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < words.size(); ++i) {
    text.append(i == 0 ? "" : separator).append(words[i]);
  }
  return text;
}

std::string normalize_text(std::string_view text) {
  return join_words(split_words(text));
}

}  // namespace ocd
