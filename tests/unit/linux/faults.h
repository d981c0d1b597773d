/* Makes one allocation or system call of the library fail. The linker sends the library's calls here, and malloc is
 * replaced for the whole process, so that the other libraries' allocations count too. */
#ifndef P2B_TEST_FAULTS_H
#define P2B_TEST_FAULTS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    NO_FAULT,
    ALLOCATION,
    SYSTEM_CALL,
    CANCELLATION,
} fault_kind;

/* Counts the chances for this kind from 0, and takes the one at `turn`. With a negative one it notes their places. */
void plan_fault(fault_kind kind, long turn);
/* Returns how many chances there were. */
long end_faults(void);
/* The code that had this chance in the latest run without a fault. */
const void *place_of_turn(long turn);
bool is_due(fault_kind kind, const void *place);

/* As on a network file system. */
extern bool lacks_unnamed_files;

#endif
