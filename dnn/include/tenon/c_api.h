#ifndef TENON_C_API_H
#define TENON_C_API_H

// Tenon from C99, and from any language that can call C. Operators are found by name, so this
// header does not grow with them. Link with `pkg-config --cflags --libs tenon`.
//
// A function that can fail returns a status, and `tenon_last_error` then has the message. A pointer
// may be null only where that is said, or if the count beside it is 0. Objects are immutable, keep
// alive what they were made from, and may be used by any number of threads. Each `destroy` accepts
// null. Fields that hold an enum are `int32_t`, so that their size is the same in every language.

// NOLINTBEGIN(modernize-*): this is C.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TENON_C_API __attribute__((visibility("default")))
#define TENON_MAX_RANK 8

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tenon_status {
  TENON_OK,
  TENON_LAYOUT_ERROR,       ///< A bad argument of any kind. No output was written.
  TENON_INDEX_ERROR,        ///< A bad value in an index tensor.
  TENON_UNSUPPORTED_ERROR,  ///< A valid request for which there is no kernel or no backend here.
  TENON_DEVICE_ERROR,       ///< The device or its runtime failed.
  TENON_OUT_OF_MEMORY,
  TENON_UNKNOWN_ERROR  ///< A user's own operator or kernel threw something else.
} tenon_status;

/// The message of this thread's latest failure. It lasts until the thread's next one.
TENON_C_API const char* tenon_last_error(void);
TENON_C_API const char* tenon_version(void);

// Values of parameters and options.

typedef enum tenon_value_kind {
  TENON_VALUE_NONE,
  TENON_VALUE_BOOLEAN,
  TENON_VALUE_INTEGER,
  TENON_VALUE_UNSIGNED,  ///< `integer` holds the bits of a uint64_t.
  TENON_VALUE_REAL,
  TENON_VALUE_TEXT,  ///< The name of an enum's value, or "all" for axes.
  TENON_VALUE_LIST
} tenon_value_kind;

/// A named value. `kind` says which of the fields after it holds it.
typedef struct tenon_parameter {
  const char* name;
  int32_t kind;
  int64_t integer;  ///< Also a boolean.
  double real;
  const char* text;
  const int64_t* list;
  size_t list_size;
} tenon_parameter;

static inline tenon_parameter tenon_boolean(const char* name, bool value) {
  const tenon_parameter made = {name, TENON_VALUE_BOOLEAN, value, 0, NULL, NULL, 0};
  return made;
}
static inline tenon_parameter tenon_integer(const char* name, int64_t value) {
  const tenon_parameter made = {name, TENON_VALUE_INTEGER, value, 0, NULL, NULL, 0};
  return made;
}
static inline tenon_parameter tenon_real(const char* name, double value) {
  const tenon_parameter made = {name, TENON_VALUE_REAL, 0, value, NULL, NULL, 0};
  return made;
}
static inline tenon_parameter tenon_text(const char* name, const char* value) {
  const tenon_parameter made = {name, TENON_VALUE_TEXT, 0, 0, value, NULL, 0};
  return made;
}
static inline tenon_parameter tenon_list(const char* name, const int64_t* values, size_t size) {
  const tenon_parameter made = {name, TENON_VALUE_LIST, 0, 0, NULL, values, size};
  return made;
}

// Handles.

typedef struct tenon_handle tenon_handle;

/// `backend` is "naive", "x86" or "cuda". The options have the names of the fields of X86Options or
/// CudaOptions, such as "threads" or "device". The stream comes from `tenon_handle_on_stream`.
TENON_C_API tenon_status tenon_handle_create(const char* backend, const tenon_parameter* options,
                                             size_t option_count, tenon_handle** handle);

/// A caller's thread pool. It calls `task(context, i)` once for each i in 0..count-1, on any
/// threads and in any order, and returns when all have finished.
typedef void (*tenon_parallel_for)(void* pool, int count, void (*task)(void* context, int i),
                                   void* context);

/// An x86 handle that runs on a pool in place of OpenMP. `pool` is only passed on, and may be null.
TENON_C_API tenon_status tenon_handle_create_on_pool(const tenon_parameter* options,
                                                     size_t option_count,
                                                     tenon_parallel_for parallel_for, void* pool,
                                                     tenon_handle** handle);

/// A CUDA handle on another `cudaStream_t`. Null is the default stream.
TENON_C_API tenon_status tenon_handle_on_stream(const tenon_handle* handle, void* stream,
                                                tenon_handle** moved);

typedef enum tenon_stage { TENON_CALL_STARTED, TENON_CALL_FINISHED, TENON_CALL_FAILED } tenon_stage;

typedef struct tenon_call_event {
  int32_t stage;
  const char* op;
  const char* kernel;
  const char* description;  ///< With the parameters and the layouts.
  double seconds;           ///< Since the call started. On CUDA that is the time to enqueue it.
} tenon_call_event;

/// A handle that also tells `hook` of each call. The event lasts until the hook returns. `context`
/// is only passed on, and may be null.
TENON_C_API tenon_status tenon_handle_with_hook(const tenon_handle* handle,
                                                void (*hook)(void* context,
                                                             const tenon_call_event* event),
                                                void* context, tenon_handle** hooked);

/// Reports and clears an index error that a GPU has found. `sync` first waits for the stream.
TENON_C_API tenon_status tenon_handle_check(const tenon_handle* handle);
TENON_C_API tenon_status tenon_handle_sync(const tenon_handle* handle);
TENON_C_API void tenon_handle_destroy(tenon_handle* handle);

// Memory on a handle's device, for programs that have no allocator of their own.

typedef struct tenon_buffer tenon_buffer;

TENON_C_API tenon_status tenon_buffer_create(const tenon_handle* handle, size_t size,
                                             tenon_buffer** buffer);
/// Null for a null buffer.
TENON_C_API void* tenon_buffer_data(const tenon_buffer* buffer);
/// These copy to or from the start of the buffer, after the work already on the stream, and wait.
TENON_C_API tenon_status tenon_buffer_upload(const tenon_buffer* buffer, const void* host,
                                             size_t size);
TENON_C_API tenon_status tenon_buffer_download(const tenon_buffer* buffer, void* host, size_t size);
TENON_C_API void tenon_buffer_destroy(tenon_buffer* buffer);

// Tensors.

typedef enum tenon_dtype {
  TENON_BOOLEAN,
  TENON_U8,
  TENON_I8,
  TENON_I16,
  TENON_I32,
  TENON_I64,
  TENON_F16,
  TENON_BF16,
  TENON_F32,
  TENON_F64
} tenon_dtype;

/// A pointer and a layout. It owns nothing. Functions that only plan do not read `data`.
typedef struct tenon_tensor {
  void* data;  ///< Element [0, ..., 0].
  int32_t dtype;
  int32_t rank;
  int64_t shape[TENON_MAX_RANK];
  int64_t strides[TENON_MAX_RANK];  ///< In elements.
} tenon_tensor;

/// Describes row-major memory. `data` may be null.
TENON_C_API tenon_status tenon_tensor_init(tenon_tensor* tensor, void* data, int32_t dtype,
                                           int32_t rank, const int64_t* shape);
/// The bytes from the lowest element to the end of the highest: what to allocate.
TENON_C_API tenon_status tenon_tensor_bytes(const tenon_tensor* tensor, size_t* bytes);

/// Views a `DLTensor` of DLPack, which must be on the handle's device. Nothing is copied.
TENON_C_API tenon_status tenon_tensor_from_dlpack(const tenon_handle* handle, const void* dl_tensor,
                                                  tenon_tensor* tensor);
/// Fills a `DLTensor`, whose shape and strides then point into `tensor`.
TENON_C_API tenon_status tenon_tensor_to_dlpack(const tenon_handle* handle, tenon_tensor* tensor,
                                                void* dl_tensor);

/// One input or output of a call: one tensor, a list of them, or with a count of 0 none. Calls take
/// these in the order of the operator's schema, and optional ones at the end may be left out.
typedef struct tenon_argument {
  tenon_tensor* tensors;
  size_t count;
} tenon_argument;

/// What the inputs cannot say about one output. A hint that is all zeros says nothing.
typedef struct tenon_hint {
  bool is_wanted;  ///< Asks for an optional output. So does either of the next two.
  bool has_dtype, has_shape;
  int32_t dtype;
  int32_t rank;
  int64_t shape[TENON_MAX_RANK];
} tenon_hint;

// Schemas. They last until the process ends.

typedef struct tenon_parameter_schema {
  tenon_parameter default_value;  ///< With the parameter's name.
  /// "boolean", "integer", "real", "scalar", "dims", "axes", "dtype" or "enumeration".
  const char* type;
  bool is_optional;
  const char* const* choices;
  size_t choice_count;
} tenon_parameter_schema;

typedef enum tenon_tensor_kind {
  TENON_TENSOR_REQUIRED,
  TENON_TENSOR_OPTIONAL,
  TENON_TENSOR_LIST
} tenon_tensor_kind;

typedef struct tenon_tensor_schema {
  const char* name;
  int32_t kind;
  int32_t in_place;  ///< The position of the input that an output may replace, or -1.
} tenon_tensor_schema;

typedef struct tenon_schema {
  const char* name;
  const char* family;
  const tenon_parameter_schema* parameters;
  size_t parameter_count;
  const tenon_tensor_schema* inputs;
  size_t input_count;
  const tenon_tensor_schema* outputs;
  size_t output_count;
  bool has_dynamic_outputs;
  const char* const* backward;  ///< The operators that compute its gradients.
  size_t backward_count;
} tenon_schema;

/// Operators are numbered in the order of their names.
TENON_C_API tenon_status tenon_schema_count(size_t* count);
TENON_C_API tenon_status tenon_schema_at(size_t position, const tenon_schema** schema);
TENON_C_API tenon_status tenon_schema_find(const char* name, const tenon_schema** schema);

// Operators. Each function does what the one of its name does in tenon/operator.h.

typedef struct tenon_operator tenon_operator;

/// Parameters that are left out keep their defaults.
TENON_C_API tenon_status tenon_operator_create(const tenon_handle* handle, const char* name,
                                               const tenon_parameter* parameters,
                                               size_t parameter_count, tenon_operator** op);
TENON_C_API tenon_status tenon_operator_pinned(const tenon_operator* op, const char* kernel,
                                               tenon_operator** pinned);
TENON_C_API tenon_status tenon_operator_with_workspace_limit(const tenon_operator* op, size_t bytes,
                                                             tenon_operator** limited);
TENON_C_API void tenon_operator_destroy(tenon_operator* op);

/// Fills the outputs' layouts, and leaves their `data` as it is. On entry, the `count` of an output
/// is the room at its `tensors`, and on return it is how many there are.
TENON_C_API tenon_status tenon_deduce_layout(const tenon_operator* op, const tenon_argument* inputs,
                                             size_t input_count, const tenon_hint* hints,
                                             size_t hint_count, tenon_argument* outputs,
                                             size_t output_count);

TENON_C_API tenon_status tenon_get_workspace_in_bytes(const tenon_operator* op,
                                                      const tenon_argument* inputs,
                                                      size_t input_count,
                                                      const tenon_argument* outputs,
                                                      size_t output_count, size_t* bytes);

/// Gives a line for each kernel. The text lasts until this thread's next call of this function.
TENON_C_API tenon_status tenon_explain(const tenon_operator* op, const tenon_argument* inputs,
                                       size_t input_count, const tenon_argument* outputs,
                                       size_t output_count, const char** text);

TENON_C_API tenon_status tenon_exec(const tenon_operator* op, const tenon_argument* inputs,
                                    size_t input_count, const tenon_argument* outputs,
                                    size_t output_count, void* workspace, size_t workspace_size);

/// Returns memory of this size for the output of this name, or null if there is none to be had.
/// `layout` is that of the output, with no `data`, and lasts until this returns.
typedef void* (*tenon_allocator)(void* context, const char* name, const tenon_tensor* layout,
                                 size_t bytes);

/// The workspace for `tenon_exec_allocating` with the same hints.
TENON_C_API tenon_status tenon_get_allocating_workspace_in_bytes(const tenon_operator* op,
                                                                 const tenon_argument* inputs,
                                                                 size_t input_count,
                                                                 const tenon_hint* hints,
                                                                 size_t hint_count, size_t* bytes);

/// Runs into outputs that it requests from `allocate`, and fills `outputs` as `tenon_deduce_layout`
/// does, with their data too. Outputs whose size depends on the data have exactly that size. The
/// memory is the caller's to free, after a failure too. `context` may be null.
TENON_C_API tenon_status tenon_exec_allocating(const tenon_operator* op,
                                               const tenon_argument* inputs, size_t input_count,
                                               const tenon_hint* hints, size_t hint_count,
                                               tenon_allocator allocate, void* context,
                                               tenon_argument* outputs, size_t output_count,
                                               void* workspace, size_t workspace_size);

// Plans: an operator whose layouts have been checked, and whose kernel has been chosen.

typedef struct tenon_plan tenon_plan;

/// `workspace_bytes`, which may be null, receives what each run needs.
TENON_C_API tenon_status tenon_plan_create(const tenon_operator* op, const tenon_argument* inputs,
                                           size_t input_count, const tenon_argument* outputs,
                                           size_t output_count, tenon_plan** plan,
                                           size_t* workspace_bytes);
TENON_C_API tenon_status tenon_plan_run(const tenon_plan* plan, const tenon_argument* inputs,
                                        size_t input_count, const tenon_argument* outputs,
                                        size_t output_count, void* workspace,
                                        size_t workspace_size);
TENON_C_API void tenon_plan_destroy(tenon_plan* plan);

#ifdef __cplusplus
}
#endif

// NOLINTEND(modernize-*)

#endif  // TENON_C_API_H
