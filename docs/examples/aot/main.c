/* Multiplies two matrices with a kernel that was compiled ahead of time, and
 * needs only the CUDA driver. docs/embedding.md has the commands. */

#include "matmul.h"

#include <stdio.h>
#include <stdlib.h>

/* TILE is the kernel's BM and BN. */
enum { M = 200, N = 144, K = 208, TILE = 128 };

static void check(CUresult result) {
  if (result != CUDA_SUCCESS) {
    const char *name = "an unknown error";
    cuGetErrorName(result, &name);
    fprintf(stderr, "the CUDA driver reports %s\n", name);
    exit(EXIT_FAILURE);
  }
}

static CUdeviceptr upload(const void *bytes, size_t size) {
  CUdeviceptr pointer;
  check(cuMemAlloc(&pointer, size));
  check(cuMemcpyAsync(pointer, (CUdeviceptr)bytes, size, NULL));
  return pointer;
}

int main(void) {
  /* The fp16 numbers 0 to 4, whose products add up exactly. */
  static const uint16_t halves[] = {0x0000, 0x3c00, 0x4000, 0x4200, 0x4400};
  static uint16_t a[M * K], b[K * N];
  static float out[M * N];
  for (int i = 0; i < M * K; ++i)
    a[i] = halves[i % 5];
  for (int i = 0; i < K * N; ++i)
    b[i] = halves[i % 7 % 5];

  CUdevice device;
  CUcontext context;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxPushCurrent(context));
  CUdeviceptr left = upload(a, sizeof(a)), right = upload(b, sizeof(b));
  CUdeviceptr result = upload(out, sizeof(out));

  matmul_module module;
  check(matmul_load(&module));
  check(matmul_launch(&module, NULL, (M + TILE - 1) / TILE,
                      (N + TILE - 1) / TILE, 1, left, right, result, M, N, K));
  check(cuMemcpyAsync((CUdeviceptr)out, result, sizeof(out), NULL));
  check(cuStreamSynchronize(NULL));
  check(matmul_unload(&module));

  printf("With a depth of 100: %s\n",
         matmul_check(left, right, result, M, N, 100));

  int wrong = 0;
  for (int i = 0; i < M * N; ++i) {
    int sum = 0;
    for (int k = 0; k < K; ++k)
      sum += (i / N * K + k) % 5 * ((k * N + i % N) % 7 % 5);
    wrong += out[i] != (float)sum;
  }
  printf("%d of %d results are wrong\n", wrong, M * N);
  return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
