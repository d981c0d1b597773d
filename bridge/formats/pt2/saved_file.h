/* What torch.save wrote, within an archive: a zip file with a pickle. */
#ifndef P2B_PT2_SAVED_FILE_H
#define P2B_PT2_SAVED_FILE_H

#include "bridge/containers/pickle.h"
#include "bridge/formats/pt2/archive.h"

typedef struct {
    p2b_zip *zip;
    const char *root;
    const p2b_pickled *content;
} p2b_saved_file;

p2b_saved_file p2b_open_saved(const p2b_archive *archive, const p2b_file *file, int64_t start, int64_t size,
                              bool takes_subclasses);
/* NULL if it is missing. */
p2b_zip_entry *p2b_saved_storage(p2b_context *ctx, p2b_saved_file saved, const p2b_pickled_tensor *tensor);

#endif
