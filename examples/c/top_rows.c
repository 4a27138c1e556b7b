// Finds the two best scores, fetches their rows from a table, and then handles a bad index.
//
//   cc -std=c99 top_rows.c $(pkg-config --cflags --libs tenon) -o top_rows

#include <stdio.h>
#include <stdlib.h>
#include <tenon/c_api.h>

static void check(tenon_status status) {
  if (status == TENON_OK) return;
  fprintf(stderr, "%s\n", tenon_last_error());
  exit(EXIT_FAILURE);
}

// Runs an operator into outputs that it deduces and allocates. The caller frees their data.
static tenon_status run(const tenon_operator* op, const tenon_argument* inputs, size_t input_count,
                        tenon_argument* outputs, size_t output_count) {
  check(tenon_deduce_layout(op, inputs, input_count, NULL, 0, outputs, output_count));
  size_t bytes = 0;
  for (size_t i = 0; i < output_count; ++i) {
    check(tenon_tensor_bytes(outputs[i].tensors, &bytes));
    outputs[i].tensors->data = malloc(bytes);
  }
  check(tenon_get_workspace_in_bytes(op, inputs, input_count, outputs, output_count, &bytes));
  void* workspace = malloc(bytes);
  const tenon_status status =
      tenon_exec(op, inputs, input_count, outputs, output_count, workspace, bytes);
  free(workspace);
  return status;
}

int main(void) {
  tenon_handle* handle = NULL;
  const tenon_status status = tenon_handle_create("x86", NULL, 0, &handle);
  check(status == TENON_UNSUPPORTED_ERROR ? tenon_handle_create("naive", NULL, 0, &handle)
                                          : status);

  tenon_operator* top_k = NULL;
  tenon_operator* gather = NULL;
  const tenon_parameter two = tenon_integer("k", 2);
  const tenon_parameter strict = tenon_text("bounds", "strict");
  check(tenon_operator_create(handle, "TopK", &two, 1, &top_k));
  check(tenon_operator_create(handle, "Gather", &strict, 1, &gather));

  float score_data[] = {0.5F, 0.1F, 0.9F};
  int32_t table_data[] = {10, 11, 20, 21, 30, 31};
  tenon_tensor scores, table, best = {0}, index = {0}, rows = {0};
  check(tenon_tensor_init(&scores, score_data, TENON_F32, 1, (int64_t[]){3}));
  check(tenon_tensor_init(&table, table_data, TENON_I32, 2, (int64_t[]){3, 2}));

  check(run(top_k, (tenon_argument[]){{&scores, 1}}, 1, (tenon_argument[]){{&best, 1}, {&index, 1}},
            2));
  const tenon_argument lookup[] = {{&table, 1}, {&index, 1}};
  tenon_argument found = {&rows, 1};
  check(run(gather, lookup, 2, &found, 1));
  const int32_t* values = rows.data;
  printf("[[%d, %d], [%d, %d]]\n", values[0], values[1], values[2], values[3]);
  free(rows.data);

  // An error is a status and a message, and everything stays usable after it.
  ((int64_t*)index.data)[1] = 7;
  const bool is_refused = run(gather, lookup, 2, &found, 1) == TENON_INDEX_ERROR;
  if (is_refused) printf("%s\n", tenon_last_error());

  free(rows.data);
  free(index.data);
  free(best.data);
  tenon_operator_destroy(gather);
  tenon_operator_destroy(top_k);
  tenon_handle_destroy(handle);
  return is_refused ? EXIT_SUCCESS : EXIT_FAILURE;
}
