#pragma once

#include "text/alphabet.h"
#include "text/texts.h"

// A language model's texts as bytes or characters.

namespace plumb {

/// The numbers of its bytes or characters. They end in a line break if the text has lines or neighbours.
std::vector<int32_t> spell_out(std::string_view text, TokenKind kind, bool has_neighbours);

/// The saved one, or else that of the whole texts, whose ends their windows leave out.
Alphabet alphabet_for(const std::filesystem::path& path, const Texts& texts, const DataOptions& options,
                      Data& data);

/// These make the parts of `data` from windows of those numbers.
void encode_bytes(const std::filesystem::path& path, const Texts& texts, const DataOptions& options,
                  Data& data);
void encode_characters(const std::filesystem::path& path, const Texts& texts, const Alphabet& alphabet,
                       const DataOptions& options, Data& data);

}  // namespace plumb
