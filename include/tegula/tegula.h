/*===- tegula.h - The C interface of libtegula -------------------*- C -*-===*\
 *
 * Compiles tile IR, and runs the result on a GPU or in the simulator.
 *
 * Every function may be called from any thread, and handles may be shared
 * between threads. A function that can fail returns a status, and then
 * tegula_last_error() says why. Strings are UTF-8 and end in a zero byte. What
 * a handle returns lives as long as the handle. Zero is the default of every
 * option.
 *
 *===----------------------------------------------------------------------===*/

#ifndef TEGULA_TEGULA_H
#define TEGULA_TEGULA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TEGULA_API __attribute__((visibility("default")))

/*===--- Version ----------------------------------------------------------===*/

/** The release, such as "0.1.0". */
TEGULA_API const char *tegula_version(void);

/** Hex digits that change whenever the library does. IR text and serialized
 * kernels are valid for one build only. */
TEGULA_API const char *tegula_build_hash(void);

/*===--- Errors -----------------------------------------------------------===*/

typedef enum tegula_status {
  TEGULA_OK = 0,
  TEGULA_ERROR_INVALID_ARGUMENT,
  /** The kernel was refused; see `diagnostics`. */
  TEGULA_ERROR_COMPILATION,
  /** The kernel needs more than the GPU has; see `resource`. */
  TEGULA_ERROR_OUT_OF_RESOURCES,
  /** There is no CUDA driver, no GPU, or one that is too old. */
  TEGULA_ERROR_UNAVAILABLE,
  /** A call into the CUDA driver failed. */
  TEGULA_ERROR_DRIVER,
  /** The simulated kernel did something illegal; see `fault`. */
  TEGULA_ERROR_KERNEL_FAULT,
  /** The simulation's `should_stop` returned true. */
  TEGULA_ERROR_INTERRUPTED
} tegula_status;

typedef struct tegula_location {
  const char *file;
  uint32_t line, column;
} tegula_location;

typedef enum tegula_severity {
  TEGULA_SEVERITY_ERROR,
  TEGULA_SEVERITY_WARNING,
  TEGULA_SEVERITY_REMARK
} tegula_severity;

typedef struct tegula_diagnostic {
  tegula_severity severity;
  const char *message;
  /** The call stack: the kernel's own line first, the innermost call last. */
  const tegula_location *stack;
  size_t stack_size;
} tegula_diagnostic;

typedef struct tegula_fault {
  /** The kind of fault, such as "out-of-bounds". */
  const char *kind;
  uint32_t program_id[3];
  /** The parameter whose storage was missed, or -1. */
  int32_t parameter;
  /** The distance in bytes from that parameter's pointer to the access. */
  int64_t offset;
} tegula_fault;

typedef struct tegula_resource {
  /** "shared memory" (in bytes), "threads" or "registers". */
  const char *name;
  int64_t required, limit;
} tegula_resource;

typedef struct tegula_error {
  tegula_status status;
  /** The whole explanation, locations included. */
  const char *message;
  /** The same in parts. A fault has one diagnostic. */
  const tegula_diagnostic *diagnostics;
  size_t diagnostic_count;
  /** Null unless the status says so. */
  const tegula_fault *fault;
  const tegula_resource *resource;
} tegula_error;

/** The calling thread's latest failure, valid until its next one. Never null.
 */
TEGULA_API const tegula_error *tegula_last_error(void);

/*===--- Compiling --------------------------------------------------------===*/

/** A compiled kernel. It is immutable and belongs to no device. */
typedef struct tegula_kernel tegula_kernel;

typedef enum tegula_stage {
  TEGULA_STAGE_DEFAULT = 0,
  TEGULA_STAGE_TILE,   /**< The input. */
  TEGULA_STAGE_GPU,    /**< With layouts, shared buffers and pipelines. */
  TEGULA_STAGE_THREAD, /**< Per-thread code, which the simulator runs. */
  TEGULA_STAGE_LLVM,   /**< Optimized LLVM IR. */
  TEGULA_STAGE_PTX,
  TEGULA_STAGE_CUBIN
} tegula_stage;

#define TEGULA_STAGE_BIT(stage) (1u << (stage))
#define TEGULA_ALL_STAGES (~0u)

typedef struct tegula_compile_options {
  /** What the text holds: TILE (the default), GPU or THREAD. */
  tegula_stage first_stage;
  /** Where to stop. The default is CUBIN. Without a ptxas that suits the
   * architecture the kernel has PTX only, which the driver then compiles. */
  tegula_stage last_stage;
  /** TEGULA_STAGE_BIT of the stages to keep besides the last, PTX and CUBIN.
   * Printing a stage takes time. */
  uint32_t keep_stages;
  /** The GPU to compile for, such as "sm_89". The default is the module's
   * `tile.target`, which selects the instructions and may be older. */
  const char *architecture;
  /** The path of ptxas; "" for none. The default is tegula_find_ptxas(). */
  const char *ptxas;
  /** The path of libdevice.10.bc; "" for none. The default is
   * tegula_find_libdevice(). */
  const char *libdevice;
  /** An existing folder that receives each stage as it is reached, also when a
   * later one fails: NAME.tile.mlir, .gpu.mlir, .thread.mlir, .ll, .ptx, .cubin
   * and .ptxas.log. */
  const char *dump_dir;
  /** Also compiles for tegula_simulate(). The default last stage becomes THREAD
   * (PTX with `dump_dir`), and the later ones do without a missing libdevice.
   */
  bool simulate;
  /** Verifies the IR after each pass, as TEGULA_VERIFY=1 does. */
  bool verify;
} tegula_compile_options;

/** Compiles a module that holds one kernel. `options` may be null. */
TEGULA_API tegula_status tegula_compile(const char *text, size_t size,
                                        const tegula_compile_options *options,
                                        tegula_kernel **kernel);

/** Accepts null, like every function that destroys. */
TEGULA_API void tegula_kernel_destroy(tegula_kernel *kernel);

/** Look in TEGULA_PTXAS or TEGULA_LIBDEVICE, in NVIDIA's wheels beside the
 * installed package, then in the CUDA Toolkit. Return null if there is none;
 * the string is valid until the thread's next call. */
TEGULA_API const char *tegula_find_ptxas(void);
TEGULA_API const char *tegula_find_libdevice(void);

typedef struct tegula_parameter {
  const char *name;
  /** "ptr", "i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32" or "f64". */
  const char *type;
  /** In bytes; an i1 takes one. */
  uint32_t size;
  /** Whether the kernel may write through this pointer. */
  bool written;
} tegula_parameter;

typedef struct tegula_kernel_info {
  const char *name;
  const char *target;
  const char *architecture;
  /** From the stage THREAD on. */
  const tegula_parameter *parameters;
  size_t parameter_count;
  uint32_t threads;
  uint32_t shared_bytes;
  uint32_t tensor_map_count;
  /** From ptxas, for each thread; -1 without a cubin. */
  int32_t registers, stack_bytes, spill_store_bytes, spill_load_bytes;
  /** Whether ptxas made each wgmma wait for the one before. */
  bool wgmma_serialized;
  const char *ptxas_log;
  /** Warnings, and remarks on what the compiler decided. */
  const tegula_diagnostic *diagnostics;
  size_t diagnostic_count;
  /** Whether the kernel may write through an address that no parameter gave,
   * such as one from a table of pointers. */
  bool writes_untraced;
} tegula_kernel_info;

TEGULA_API const tegula_kernel_info *
tegula_kernel_get_info(const tegula_kernel *kernel);

/** What a launcher that calls the CUDA driver itself needs, as JSON: the
 * symbol, and how to make the tensor maps that follow the parameters.
 * docs/embedding.md lists the fields. */
TEGULA_API const char *
tegula_kernel_get_launch_json(const tegula_kernel *kernel);

/** The text of a stage, the bytes of the cubin, or null if it was not kept. */
TEGULA_API const char *tegula_kernel_get_stage(const tegula_kernel *kernel,
                                               tegula_stage stage,
                                               size_t *size);

/** The kernel and its kept stages as bytes, for a cache. */
TEGULA_API const char *tegula_kernel_serialize(const tegula_kernel *kernel,
                                               size_t *size);

/** The inverse, which compiles nothing. Damaged bytes, or those of another
 * build, are an INVALID_ARGUMENT. */
TEGULA_API tegula_status tegula_kernel_deserialize(const char *bytes,
                                                   size_t size,
                                                   tegula_kernel **kernel);

/*===--- Simulating -------------------------------------------------------===*/

/** The bytes that may be reached through a pointer argument. */
typedef struct tegula_storage {
  const void *begin;
  size_t size;
} tegula_storage;

typedef struct tegula_simulate_options {
  /** One for each parameter. Those of scalars are ignored, and those that begin
   * at null are unknown, as are all if this is null. */
  const tegula_storage *storages;
  /** Polled on the calling thread, many times a second. */
  bool (*should_stop)(void *context);
  void *context;
  /** Reports races on global memory, between programs and within one. */
  bool check_global_races;
  /** Gets each warning, on the calling thread, before the call returns. */
  void (*warn)(void *context, const tegula_diagnostic *warning);
} tegula_simulate_options;

/** Runs the kernel on the host and waits for it. `arguments[i]` points to the
 * value of parameter i. The kernel was compiled with `simulate`, or has kept
 * the stage THREAD. `options` may be null. */
TEGULA_API tegula_status
tegula_simulate(const tegula_kernel *kernel, const uint32_t grid[3],
                void *const *arguments, const tegula_simulate_options *options);

/*===--- Devices ----------------------------------------------------------===//
 * The driver is opened at first use: libcuda.so.1, or TEGULA_CUDA_DRIVER. Work
 * runs in a device's primary context, which the CUDA runtime and torch use too.
 * A thread that has a current context keeps it. A stream is a CUstream.
 */

typedef struct tegula_device_info {
  char name[256];
  int32_t major, minor;
  /** The architecture to compile for, such as "sm_90a"; "" below 8.0. */
  char architecture[16];
  int32_t multiprocessors;
  int32_t max_threads_per_multiprocessor;
  int32_t registers_per_multiprocessor;
  int32_t max_shared_bytes; /**< For one program. */
  int32_t shared_bytes_per_multiprocessor;
  int32_t l2_bytes;
  int32_t clock_khz, memory_clock_khz, memory_bus_bits;
  uint64_t memory_bytes;
} tegula_device_info;

/** The newest CUDA that the driver supports, as 1000 * major + 10 * minor. */
TEGULA_API tegula_status tegula_driver_version(int32_t *version);
TEGULA_API tegula_status tegula_device_count(int32_t *count);
TEGULA_API tegula_status tegula_device_get_info(int32_t device,
                                                tegula_device_info *info);
/** The device of the thread's current context, or 0 if it has none. */
TEGULA_API tegula_status tegula_current_device(int32_t *device);
/** The device that owns `pointer`, or -1 for memory that the driver does not
 * know. */
TEGULA_API tegula_status tegula_pointer_device(const void *pointer,
                                               int32_t *device);

TEGULA_API tegula_status tegula_memory_allocate(int32_t device, size_t size,
                                                void **pointer);
TEGULA_API tegula_status tegula_memory_free(int32_t device, void *pointer);
/** Copies between host or device addresses, in stream order. */
TEGULA_API tegula_status tegula_memory_copy(int32_t device, void *stream,
                                            void *destination,
                                            const void *source, size_t size);
TEGULA_API tegula_status tegula_memory_fill(int32_t device, void *stream,
                                            void *destination, uint8_t value,
                                            size_t size);
TEGULA_API tegula_status tegula_stream_synchronize(int32_t device,
                                                   void *stream);
TEGULA_API tegula_status tegula_stream_is_capturing(int32_t device,
                                                    void *stream,
                                                    bool *capturing);

/*===--- Launching --------------------------------------------------------===*/

/** A kernel loaded on one device. It may outlive its tegula_kernel. */
typedef struct tegula_function tegula_function;

typedef struct tegula_function_info {
  /** From the driver, so also known for a kernel without a cubin. */
  int32_t registers, local_bytes;
  int32_t programs_per_multiprocessor;
  void *handle; /**< The CUfunction. */
} tegula_function_info;

/** Loads the cubin, or the PTX if the driver cannot use the cubin. Allowed
 * while a stream is being captured. */
TEGULA_API tegula_status tegula_function_load(const tegula_kernel *kernel,
                                              int32_t device,
                                              tegula_function **function);
/** Unloads the code, which CUDA graphs that captured it must not outlive. */
TEGULA_API void tegula_function_destroy(tegula_function *function);
TEGULA_API const tegula_function_info *
tegula_function_get_info(const tegula_function *function);

/** Enqueues the kernel. `arguments[i]` points to the value of parameter i. An
 * empty grid does nothing. Takes no lock, and allocates nothing once warm. */
TEGULA_API tegula_status tegula_launch(const tegula_function *function,
                                       const uint32_t grid[3], void *stream,
                                       void *const *arguments);

#ifdef __cplusplus
}
#endif

#endif /* TEGULA_TEGULA_H */
