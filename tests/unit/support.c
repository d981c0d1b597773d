#include "tests/unit/support.h"

#include <dirent.h>
#include <ftw.h>
#include <isa-l/crc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bridge/base/file.h"

static p2b_context context;
p2b_context *ctx = &context;
static char folder[sizeof "scratch-XXXXXX"];
static p2b_own_folder own_folder;
static uint64_t random_state;

int set_up(void **state __attribute__((unused)))
{
    p2b_context_open(ctx);
    random_state = 0x010101010101;
    memcpy(folder, "scratch-XXXXXX", sizeof folder);
    return p2b_make_folder(&own_folder, folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    return !place->level ? 0 : kind == FTW_DP ? rmdir(path) : remove(path);
}

int tear_down(void **state __attribute__((unused)))
{
    p2b_context_close(ctx);
    int failure = chdir("..") == 0 ? nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) : -1;
    p2b_remove_folder(&own_folder);
    return failure;
}

int64_t random_between(int64_t low, int64_t high)
{
    random_state = random_state * 0x5deece66d + 11; /* as nrand48, which Windows lacks */
    return low + (int64_t)(random_state >> 17 & INT32_MAX) % (high - low + 1);
}

void write_bytes(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void write_file(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

p2b_buffer read_file(const char *path)
{
    p2b_file *file = p2b_file_open(ctx, path);
    size_t size = (size_t)file->size;
    p2b_buffer bytes = {P2B_NEW(ctx, char, size + 1), size, size + 1};
    p2b_file_read(ctx, file, 0, bytes.at, size);
    file->may_rest = true; /* Windows replaces no file that is open */
    p2b_file_rest(file);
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
    for (int descriptor = 0; descriptor < 256; descriptor++) {
        int copy = dup(descriptor);
        count += copy >= 0 && close(copy) == 0;
    }
    return count;
}

p2b_output *draft(const char *path, const char *text)
{
    p2b_output *output = p2b_output_create(ctx, path, (int64_t)strlen(text));
    p2b_output_write(output, text, strlen(text));
    return output;
}

uint32_t checksum_of(const char *path)
{
    unsigned char bytes[1 << 14];
    uint32_t sum = 1;
    FILE *file = fopen(path, "rb");
    if (!file)
        return 0;
    for (size_t size; (size = fread(bytes, 1, sizeof bytes, file));)
        sum = crc32_gzip_refl(sum, bytes, size);
    assert_int_equal(fclose(file), 0);
    return sum;
}
