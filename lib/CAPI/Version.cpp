//===- Version.cpp - The release and the build's hash ---------------------===//

#include "tegula/tegula.h"

#include "llvm/ADT/StringExtras.h"

#include <elf.h>

/// The linker defines this at the start of the library's own image.
extern "C" __attribute__((visibility("hidden")))
const Elf64_Ehdr __ehdr_start; // NOLINT(bugprone-reserved-identifier)

/// Reads the linker's hash of the whole library, LLVM and MLIR included.
static std::string readBuildId() {
  const auto *image = reinterpret_cast<const uint8_t *>(&__ehdr_start);
  llvm::ArrayRef segments(
      reinterpret_cast<const Elf64_Phdr *>(image + __ehdr_start.e_phoff),
      __ehdr_start.e_phnum);
  for (const Elf64_Phdr &segment : segments) {
    if (segment.p_type != PT_NOTE)
      continue;
    const uint8_t *at = image + segment.p_vaddr;
    for (const uint8_t *end = at + segment.p_memsz; at < end;) {
      const auto *note = reinterpret_cast<const Elf64_Nhdr *>(at);
      const uint8_t *contents =
          at + llvm::alignTo(sizeof(*note) + note->n_namesz, segment.p_align);
      if (note->n_type == NT_GNU_BUILD_ID)
        return llvm::toHex({contents, note->n_descsz}, /*LowerCase=*/true);
      at = contents + llvm::alignTo(note->n_descsz, segment.p_align);
    }
  }
  return "";
}

const char *tegula_version() { return TEGULA_VERSION; }

/// Read when the library is loaded, so that no fork can meet it half made.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
static const std::string buildHash = readBuildId();

const char *tegula_build_hash() { return buildHash.c_str(); }
