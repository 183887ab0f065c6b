#pragma once

#include "class_folders.h"

namespace plumb {

/// The same whether they are held or streamed, and quick for any number of files.
void add_images(Fingerprint& fingerprint, const LabelledFiles& files);

// Both bring each image to `shape`. Their batches have the same bits. A damaged file
// throws InputError, with its name, when it is decoded.

/// Decodes all the files now.
std::shared_ptr<const Dataset> hold_images(LabelledFiles files, const Shape& shape,
                                           const DataOptions& options);
/// Decodes each batch's files while the one before it is in use.
std::shared_ptr<const Dataset> stream_images(LabelledFiles files, const Shape& shape,
                                             const DataOptions& options);

}  // namespace plumb
