// XLA's handler for every operation: it gathers a call's addresses and stream, and calls Python.
// It is compiled against the header of the jaxlib that is installed.
#include "xla/ffi/api/c_api.h"

enum { MESSAGE = 4096 };

// Gives zero, or else leaves a message.
typedef int Callback(uint64_t site, void** buffers, int32_t device, void* stream, char* message);

Callback* adlir_callback;
// How many calls are under way. Once Python has begun to exit, `adlir_callback` is null.
int64_t adlir_calls;

static XLA_FFI_Error* failure(const XLA_FFI_Api* api, const char* message) {
  XLA_FFI_Error_Create_Args args = {.struct_size = XLA_FFI_Error_Create_Args_STRUCT_SIZE,
                                    .message = message,
                                    .errc = XLA_FFI_Error_Code_INVALID_ARGUMENT};
  return api->XLA_FFI_Error_Create(&args);
}

static int describe(XLA_FFI_CallFrame* frame) {
  if (!frame->extension_start || frame->extension_start->type != XLA_FFI_Extension_Metadata) return 0;
  XLA_FFI_Metadata* metadata = ((XLA_FFI_Metadata_Extension*)frame->extension_start)->metadata;
  metadata->api_version = (XLA_FFI_Api_Version){.struct_size = XLA_FFI_Api_Version_STRUCT_SIZE,
                                                .major_version = XLA_FFI_API_MAJOR,
                                                .minor_version = XLA_FFI_API_MINOR};
  metadata->traits = 0;
  metadata->state_type_id.type_id = 0;
  return 1;
}

static XLA_FFI_Error* call(XLA_FFI_CallFrame* frame, int32_t device, void* stream) {
  int64_t taken = frame->args.size, count = taken + frame->rets.size;
  void* buffers[count];
  for (int64_t k = 0; k < count; k++)
    buffers[k] = ((XLA_FFI_Buffer*)(k < taken ? frame->args.args[k] : frame->rets.rets[k - taken]))->data;
  uint64_t site = *(uint64_t*)((XLA_FFI_Scalar*)frame->attrs.attrs[0])->value;
  char message[MESSAGE];
  const char* cause = "adlir: Python is exiting";

  __atomic_add_fetch(&adlir_calls, 1, __ATOMIC_SEQ_CST);
  Callback* callback = __atomic_load_n(&adlir_callback, __ATOMIC_SEQ_CST);
  if (callback) cause = callback(site, buffers, device, stream, message) ? message : 0;
  __atomic_sub_fetch(&adlir_calls, 1, __ATOMIC_SEQ_CST);
  return cause ? failure(frame->api, cause) : 0;
}

XLA_FFI_Error* adlir_on_cpu(XLA_FFI_CallFrame* frame) { return describe(frame) ? 0 : call(frame, -1, 0); }

XLA_FFI_Error* adlir_on_cuda(XLA_FFI_CallFrame* frame) {
  if (describe(frame)) return 0;
  XLA_FFI_Stream_Get_Args stream = {.struct_size = XLA_FFI_Stream_Get_Args_STRUCT_SIZE, .ctx = frame->ctx};
  XLA_FFI_DeviceOrdinal_Get_Args device = {.struct_size = XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE,
                                           .ctx = frame->ctx};
  XLA_FFI_Error* error = frame->api->XLA_FFI_Stream_Get(&stream);
  if (!error) error = frame->api->XLA_FFI_DeviceOrdinal_Get(&device);
  return error ? error : call(frame, device.device_ordinal, stream.stream);
}
