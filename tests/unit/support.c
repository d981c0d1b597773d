#include "tests/unit/support.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <isa-l/crc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bridge/base/file.h"

static p2b_context context;
p2b_context *ctx = &context;
static char folder[sizeof "scratch-XXXXXX"];
static unsigned short random_state[3];

int set_up(void **state __attribute__((unused)))
{
    p2b_context_open(ctx);
    memset(random_state, 1, sizeof random_state);
    memcpy(folder, "scratch-XXXXXX", sizeof folder);
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int tear_down(void **state __attribute__((unused)))
{
    p2b_context_close(ctx);
    return chdir("..") == 0 ? nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) : -1;
}

int64_t random_between(int64_t low, int64_t high)
{
    return low + nrand48(random_state) % (high - low + 1);
}

void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

p2b_buffer read_file(const char *path)
{
    p2b_file *file = p2b_file_open(ctx, path);
    size_t size = (size_t)file->size;
    p2b_buffer bytes = {P2B_NEW(ctx, char, size + 1), size, size + 1};
    p2b_file_read(ctx, file, 0, bytes.at, size);
    return bytes;
}

size_t count_files(void)
{
    DIR *listing = opendir(".");
    size_t count = 0;
    if (!listing)
        abort();
    while (readdir(listing))
        count++;
    closedir(listing);
    return count - 2;
}

size_t count_descriptors(void)
{
    size_t count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++)
        count += fcntl(descriptor, F_GETFD) != -1;
    return count;
}

uint32_t checksum_of(const char *path)
{
    unsigned char bytes[1 << 14];
    uint32_t sum = 1;
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    for (size_t size; (size = fread(bytes, 1, sizeof bytes, file));)
        sum = crc32_gzip_refl(sum, bytes, size);
    assert_int_equal(fclose(file), 0);
    return sum;
}
