/* STAND-IN for the part of CUPTI that needs a driver. It fills the collector's buffer with records
 * laid out by NVIDIA's own headers; the real libcupti, linked behind it, walks them.
 * With STANDIN_SUBSCRIBE set, cuptiSubscribe answers as it does when another profiler is attached. */
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static char enabled[CUPTI_ACTIVITY_KIND_COUNT];
static size_t dropped = 3;

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    return getenv("STANDIN_SUBSCRIBE") ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : 0;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) { return 0; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { enabled[kind] = 1; return 0; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { enabled[kind] = 0; return 0; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) { *count = dropped; dropped = 0; return 0; }

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc a, CUpti_BuffersCallbackCompleteFunc b) {
    request = a;
    complete = b;
    return 0;
}

#define APPEND(record) \
    if (enabled[record.kind]) { memcpy(buffer + used, &record, sizeof record); used += sizeof record; }

static void *deliver_records(void *unused) {
    CUpti_ActivityMarker2 start = {CUPTI_ACTIVITY_KIND_MARKER, CUPTI_ACTIVITY_FLAG_MARKER_START, .timestamp = 100, .id = 7, .name = "range"};
    CUpti_ActivityMarker2 end = {CUPTI_ACTIVITY_KIND_MARKER, CUPTI_ACTIVITY_FLAG_MARKER_END, .timestamp = 900, .id = 7};
    KERNEL_RECORD kernel = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .start = 200, .end = 300, .name = "gpuenv_stencil"};
    uint8_t *buffer;
    size_t size, limit, used = 0;
    request(&buffer, &size, &limit);
    APPEND(start) APPEND(kernel) APPEND(end)
    complete(NULL, 0, buffer, size, used);
    return NULL;
}

/* Like a call into the driver that waits while CUPTI's own thread delivers a buffer. */
void standin_driver_call(void) {
    pthread_t worker;
    pthread_create(&worker, NULL, deliver_records, NULL);
    pthread_join(worker, NULL);
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    standin_driver_call();
    return 0;
}
