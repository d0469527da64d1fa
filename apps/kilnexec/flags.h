#pragma once

#include <span>
#include <string_view>

#include "settings.h"

namespace kiln::exec {

struct Flag {
  // Spellings with one meaning, each with a placeholder if it takes a value: "--streams=N --infStreams=N".
  std::string_view forms;
  std::string_view text;  // What it does, or else why it does not.
  void (*apply)(Settings& settings, std::string_view value) = nullptr;
  std::string_view harmless_value;  // Of a refused flag: the one that asks for nothing.
};

std::span<const Flag> honoured_flags();
std::span<const Flag> idle_flags();  // They have no meaning here, and each says so once.
std::span<const Flag> refused_flags();

// Throws UsageError.
Settings parse_command_line(std::span<const std::string_view> words);

// Every flag and its fate. docs/kilnexec.md is made from this.
std::string help_text();

}  // namespace kiln::exec
