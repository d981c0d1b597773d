/* Writes an archive's entries again, in today's layout. */
#ifndef P2B_PT2_UPGRADE_H
#define P2B_PT2_UPGRADE_H

#include "bridge/formats/pt2/archive.h"
#include "bridge/job.h"

void p2b_write_archive(p2b_archive *archive, const char *path);
void p2b_upgrade_archive(const p2b_conversion *task);

#endif
