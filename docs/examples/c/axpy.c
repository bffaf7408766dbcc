/* Compiles tile IR for y = a * x + y, and runs it on the first GPU, or in the
 * simulator if there is none. */

#include <tegula/tegula.h>

#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 1000, BLOCK = 256 };

/* A kernel's `.asm["tile"]` in Python prints such text. */
static const char source[] =
    "!floats = tensor<256xf32>\n"
    "!ints = tensor<256xi32>\n"
    "!pointers = tensor<256x!tile.ptr<f32>>\n"
    "module attributes {tile.target = \"sm_80\"} {\n"
    "func.func @axpy(%a: f32, %x: !tile.ptr<f32>, %y: !tile.ptr<f32>,\n"
    "                %n: i32)\n"
    "    attributes {tile.num_warps = 4 : i32, tile.num_stages = 1 : i32} {\n"
    "  %block = arith.constant 256 : i32\n"
    "  %program = tile.program_id 0\n"
    "  %start = arith.muli %program, %block : i32\n"
    "  %starts = tile.splat %start : !ints\n"
    "  %range = tile.range 0 : !ints\n"
    "  %i = arith.addi %starts, %range : !ints\n"
    "  %ns = tile.splat %n : !ints\n"
    "  %inside = arith.cmpi slt, %i, %ns : !ints\n"
    "  %x_base = tile.splat %x : !pointers\n"
    "  %y_base = tile.splat %y : !pointers\n"
    "  %x_at = tile.addptr %x_base, %i : !pointers, !ints\n"
    "  %y_at = tile.addptr %y_base, %i : !pointers, !ints\n"
    "  %xs = tile.load %x_at, %inside : !pointers\n"
    "  %ys = tile.load %y_at, %inside : !pointers\n"
    "  %as = tile.splat %a : !floats\n"
    "  %sum = math.fma %as, %xs, %ys : !floats\n"
    "  tile.store %y_at, %sum, %inside : !pointers\n"
    "  return\n"
    "}}\n";

static void check(tegula_status status) {
  if (status != TEGULA_OK) {
    fprintf(stderr, "%s\n", tegula_last_error()->message);
    exit(EXIT_FAILURE);
  }
}

static const uint32_t grid[3] = {(SIZE + BLOCK - 1) / BLOCK, 1, 1};

static void run_in_simulator(float a, float *x, float *y) {
  tegula_compile_options options = {.simulate = true};
  tegula_kernel *kernel;
  check(tegula_compile(source, sizeof(source) - 1, &options, &kernel));

  int32_t n = SIZE;
  void *arguments[] = {&a, &x, &y, &n};
  tegula_storage storages[4] = {[1] = {x, SIZE * sizeof(float)},
                                [2] = {y, SIZE * sizeof(float)}};
  tegula_simulate_options bounds = {.storages = storages};
  check(tegula_simulate(kernel, grid, arguments, &bounds));
  tegula_kernel_destroy(kernel);
}

static void run_on_gpu(const char *architecture, float a, float *x, float *y) {
  tegula_compile_options options = {.architecture = architecture};
  tegula_kernel *kernel;
  tegula_function *function;
  check(tegula_compile(source, sizeof(source) - 1, &options, &kernel));
  check(tegula_function_load(kernel, 0, &function));
  tegula_kernel_destroy(kernel);

  size_t bytes = SIZE * sizeof(float);
  void *device_x, *device_y;
  check(tegula_memory_allocate(0, bytes, &device_x));
  check(tegula_memory_allocate(0, bytes, &device_y));
  check(tegula_memory_copy(0, NULL, device_x, x, bytes));
  check(tegula_memory_copy(0, NULL, device_y, y, bytes));

  int32_t n = SIZE;
  void *arguments[] = {&a, &device_x, &device_y, &n};
  check(tegula_launch(function, grid, NULL, arguments));
  check(tegula_memory_copy(0, NULL, y, device_y, bytes));
  check(tegula_stream_synchronize(0, NULL));

  check(tegula_memory_free(0, device_x));
  check(tegula_memory_free(0, device_y));
  tegula_function_destroy(function);
}

int main(void) {
  static float x[SIZE], y[SIZE];
  for (int i = 0; i < SIZE; ++i) {
    x[i] = (float)i;
    y[i] = 1;
  }

  tegula_device_info gpu;
  bool has_gpu =
      tegula_device_get_info(0, &gpu) == TEGULA_OK && *gpu.architecture;
  if (has_gpu)
    run_on_gpu(gpu.architecture, 2, x, y);
  else
    run_in_simulator(2, x, y);

  int wrong = 0;
  for (int i = 0; i < SIZE; ++i)
    wrong += y[i] != 2 * x[i] + 1;
  printf("%d of %d results are wrong %s\n", wrong, SIZE,
         has_gpu ? "on the GPU" : "in the simulator");
  return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
