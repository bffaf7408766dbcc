/*===- TensorMapEncoding.h - What the driver wants of a tensor map -*- C
 * -*-===*\
 *
 * This is C99, because both libtegula and the launchers that it generates ahead
 * of time contain it.
 *
 *===----------------------------------------------------------------------===*/

#ifndef TEGULA_ABI_TENSORMAPENCODING_H
#define TEGULA_ABI_TENSORMAPENCODING_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define TEGULA_TMA_FUNCTION __attribute__((unused)) static inline

/* NOLINTBEGIN(modernize-*,readability-identifier-naming) */

TEGULA_TMA_FUNCTION bool tegula_tma_takes_base(uint64_t address) {
  return address % 16 == 0;
}

TEGULA_TMA_FUNCTION bool tegula_tma_takes_extent(int64_t extent) {
  return extent < INT64_C(1) << 31;
}

TEGULA_TMA_FUNCTION bool tegula_tma_takes_stride(int64_t bytes) {
  return bytes >= 0 && bytes < INT64_C(1) << 40 && bytes % 16 == 0;
}

/* A map cannot be empty. The kernel never touches the element that this adds.
 */
TEGULA_TMA_FUNCTION int64_t tegula_tma_extent(int64_t extent) {
  return extent < 1 ? 1 : extent;
}

/* TMA faults unless a map starts at memory that exists, even for a block that
 * is masked entirely. So the null base of an empty tensor is replaced by the
 * address of another. Apply this to each pointer among the arguments. */
TEGULA_TMA_FUNCTION uint64_t tegula_tma_borrow(uint64_t base,
                                               uint64_t pointer) {
  return base ? base : pointer & ~UINT64_C(15);
}

/* The arguments of cuTensorMapEncodeTiled, innermost dimension first. */
typedef struct tegula_tma_encoding {
  int data_type, interleave, swizzle, l2_promotion, fill;
  uint64_t shape[5], strides[5];
  uint32_t box[5], steps[5];
} tegula_tma_encoding;

/* The CUtensorMapDataType. A copy only moves bits, so any other element goes as
 * an unsigned integer of its size. Floats matter for padding with NaN. */
TEGULA_TMA_FUNCTION int tegula_tma_data_type(const char *element,
                                             uint32_t bytes) {
  enum { u8, u16, u32, u64 = 4, f16 = 6, f32, f64, bf16 };
  if (bytes == 8)
    return strcmp(element, "f64") == 0 ? f64 : u64;
  if (bytes == 4)
    return strcmp(element, "f32") == 0 ? f32 : u32;
  if (strcmp(element, "f16") == 0)
    return f16;
  if (strcmp(element, "bf16") == 0)
    return bf16;
  return bytes == 2 ? u16 : u8;
}

/* Swizzles of 32, 64 and 128 bytes are numbered 1, 2 and 3. */
TEGULA_TMA_FUNCTION int tegula_tma_swizzle(uint32_t bytes) {
  return bytes == 128 ? 3 : (int)bytes / 32;
}

/* Takes the dimensions outermost first, and the strides in bytes, for all
 * dimensions but the last. */
TEGULA_TMA_FUNCTION tegula_tma_encoding tegula_tma_encode(
    const char *element, uint32_t element_bytes, uint32_t swizzle_bytes,
    bool nan_fill, uint32_t rank, const uint32_t *box, const int64_t *shape,
    const int64_t *strides) {
  enum { promote_to_128_bytes = 2 };
  tegula_tma_encoding result;
  memset(&result, 0, sizeof(result));
  result.data_type = tegula_tma_data_type(element, element_bytes);
  result.swizzle = tegula_tma_swizzle(swizzle_bytes);
  result.l2_promotion = promote_to_128_bytes;
  result.fill = nan_fill;
  for (uint32_t inner = 0; inner < rank; ++inner) {
    uint32_t outer = rank - 1 - inner;
    result.box[inner] = box[outer];
    result.steps[inner] = 1;
    result.shape[inner] = (uint64_t)tegula_tma_extent(shape[outer]);
    result.strides[inner] = outer > 0 ? (uint64_t)strides[outer - 1] : 0;
  }
  return result;
}

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* TEGULA_ABI_TENSORMAPENCODING_H */
