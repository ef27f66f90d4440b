/* The folder of compiled programs.
 *
 * Listing a folder would need each system's own headers, so the folder is bounded by its names: a
 * key belongs to one of a few sets, and each set has a few places. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launch.h"

enum { CACHE_SETS = 64, CACHE_PLACES = 8, CACHE_PATH_SIZE = CONVC_RT_PATH_SIZE + 32 };

/* The driver's binary follows this. Drivers may crash on a damaged one, hence the checksum. */
typedef struct cache_header {
  char magic[8];
  uint64_t key;
  uint64_t size;
  uint64_t checksum;
} cache_header;

static const char kCacheMagic[8] = "convcc1";
static const uint64_t kEmptyHash = 0xcbf29ce484222325;

/* FNV-1a. */
static uint64_t hash_bytes(uint64_t hash, const void* bytes, size_t size) {
  for (size_t i = 0; i < size; ++i) hash = (hash ^ ((const uint8_t*)bytes)[i]) * 0x100000001b3;
  return hash;
}

CONVC_RT_SHARED uint64_t convc_rt_program_key(const convc_rt_build* build, const char* const* facts,
                                              int count) {
  uint64_t key = kEmptyHash;
  for (int i = 0; i < count + build->part_count; ++i) {
    const char* text = i < count ? facts[i] : build->parts[i - count]->source;
    key = hash_bytes(key, text, strlen(text) + 1);
  }
  /* The low bits choose the set, and FNV mixes those least. */
  return key ^ key >> 32;
}

static void name_place(char path[CACHE_PATH_SIZE], const char* folder, uint64_t key, int place) {
  snprintf(path, CACHE_PATH_SIZE, "%s/%02d-%d.clbin", folder, (int)(key % CACHE_SETS), place);
}

/* The file at one of the key's places, after its header. NULL where there is no entry of the set.
 */
static FILE* open_entry(const char* folder, uint64_t key, int place, cache_header* header) {
  char path[CACHE_PATH_SIZE];
  name_place(path, folder, key, place);
  FILE* file = fopen(path, "rb");
  if (!file) return NULL;
  const long file_size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  if (fseek(file, 0, SEEK_SET) == 0 && fread(header, sizeof *header, 1, file) == 1 &&
      memcmp(header->magic, kCacheMagic, sizeof kCacheMagic) == 0 &&
      header->key % CACHE_SETS == key % CACHE_SETS &&
      header->size == (uint64_t)file_size - sizeof *header) {
    return file;
  }
  fclose(file);
  return NULL;
}

CONVC_RT_SHARED unsigned char* convc_rt_load_binary(const char* folder, uint64_t key,
                                                    size_t* size) {
  for (int place = 0; place < CACHE_PLACES; ++place) {
    cache_header header;
    FILE* file = open_entry(folder, key, place, &header);
    if (!file) continue;
    *size = (size_t)header.size;
    unsigned char* binary = header.key == key ? (unsigned char*)malloc(*size) : NULL;
    const int is_whole = binary && fread(binary, *size, 1, file) == 1 &&
                         hash_bytes(kEmptyHash, binary, *size) == header.checksum;
    fclose(file);
    if (is_whole) return binary;
    free(binary);
  }
  return NULL;
}

/* In a full set the choice is left to chance, or two programs might evict each other for ever. */
static int place_to_fill(const char* folder, uint64_t key, const char* random_text) {
  for (int place = 0; place < CACHE_PLACES; ++place) {
    cache_header header;
    FILE* file = open_entry(folder, key, place, &header);
    if (file) fclose(file);
    if (!file || header.key == key) return place;
  }
  return (int)((hash_bytes(key, random_text, strlen(random_text)) >> 16) % CACHE_PLACES);
}

/* A program shows its model's arithmetic, so new folders and files are their owner's alone. */
CONVC_RT_SHARED void convc_rt_store_binary(const char* folder, uint64_t key,
                                           const unsigned char* binary, size_t size) {
  char draft[CACHE_PATH_SIZE], path[CACHE_PATH_SIZE];
  snprintf(draft, sizeof draft, "%s/draft.XXXXXX", folder);
  for (char* slash = strchr(draft + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    mkdir(draft, 0700);
    *slash = '/';
  }
  const int file = mkstemp(draft);
  if (file < 0) return;
  cache_header header = {{0}, key, size, hash_bytes(kEmptyHash, binary, size)};
  memcpy(header.magic, kCacheMagic, sizeof kCacheMagic);
  const int is_whole = write(file, &header, sizeof header) == (ssize_t)sizeof header &&
                       write(file, binary, size) == (ssize_t)size;
  name_place(path, folder, key, place_to_fill(folder, key, draft));
  /* Renaming keeps other processes from seeing half an entry. */
  if (close(file) != 0 || !is_whole || rename(draft, path) != 0) unlink(draft);
}
