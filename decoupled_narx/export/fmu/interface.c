/*
 * The FMI 2.0 co-simulation interface of the model in ${name}_model.c. Made by decoupled-narx.
 *
 * The model takes a sample at each multiple of the sample time after the start. The outputs of a
 * sample hold from that instant to the next. Those with direct feedthrough change only once the
 * inputs of that instant have been set, so that they never mix two samples.
 *
 * Define FMI2_FUNCTION_PREFIX to link several FMUs into one program.
 */
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "${name}_model.h"

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)

#if defined(FMI2_FUNCTION_PREFIX)
#define PUBLIC(type, function) type JOIN(FMI2_FUNCTION_PREFIX, function)
#elif defined(_WIN32)
#define PUBLIC(type, function) __declspec(dllexport) type function
#elif defined(__GNUC__)
#define PUBLIC(type, function) __attribute__((visibility("default"))) type function
#else
#define PUBLIC(type, function) type function
#endif

/* These types have the layout that FMI 2.0 asks for on its "default" platform. */
typedef enum { STATUS_OK = 0, STATUS_DISCARD = 2, STATUS_ERROR = 3 } Status;
typedef unsigned int Reference;
typedef void (*Logger)(void *, const char *, Status, const char *, const char *, ...);
typedef struct {
    Logger logger;
    void (*unused[3])(void);
    void *environment;
} Callbacks;
enum { CO_SIMULATION = 1, LAST_SUCCESSFUL_TIME = 2, HAS_TERMINATED = 3 };

/* The value references: the inputs from 0, the outputs, the sample time and the initial state. */
enum {
    FIRST_OUTPUT = ${NAME}_INPUTS,
    SAMPLE_TIME = FIRST_OUTPUT + ${NAME}_OUTPUTS,
    FIRST_INITIAL = SAMPLE_TIME + 1,
    VALUE_COUNT = FIRST_INITIAL + ${NAME}_STATES
};

static const char GUID_TEXT[] = "${guid}";
static const double START_VALUES[VALUE_COUNT] = {
${start_values}
};
static const char HAS_FEEDTHROUGH[${NAME}_OUTPUTS] = {
${feedthrough}
};

typedef enum { INSTANTIATED, INITIALIZING, STEPPING, TERMINATED } Mode;

/* All that changes in a run. It holds no pointers, so its bytes are the saved state. */
typedef struct {
    char guid[sizeof GUID_TEXT];
    double values[VALUE_COUNT];
    ${name}_state model;
    double time;
    double origin;     /* the last communication point at which a sample was due */
    long long samples; /* how many have been taken since */
    Mode mode;
    int is_pending; /* a sample is due now, and the outputs do not show it yet */
    int is_due;     /* the next sample belongs to the present time */
    int has_inputs; /* inputs have been set at the present time */
} Run;

typedef struct {
    Run run;
    Callbacks callbacks;
    char name[];
} Instance;

static Status report(const Callbacks *callbacks, const char *name, const char *message)
{
    if (callbacks && callbacks->logger)
        callbacks->logger(callbacks->environment, name, STATUS_ERROR, "logStatusError", message);
    return STATUS_ERROR;
}

static Status fail(const Instance *self, const char *message)
{
    return self ? report(&self->callbacks, self->name, message) : STATUS_ERROR;
}

static Status diverge(const Instance *self)
{
    return fail(self, "An output or a state is not finite: the model has diverged.");
}

static void restart(Run *run)
{
    memset(run, 0, sizeof *run);
    memcpy(run->guid, GUID_TEXT, sizeof GUID_TEXT);
    memcpy(run->values, START_VALUES, sizeof START_VALUES);
    ${name}_set_state(&run->model, run->values + FIRST_INITIAL);
    run->mode = INSTANTIATED;
    run->is_pending = run->is_due = run->has_inputs = 1;
}

/* Let the outputs show the sample that is due now, without taking it. */
static Status preview(Instance *self)
{
    Run *run = &self->run;
    double y[${NAME}_OUTPUTS];
    if (${name}_predict(&run->model, run->values, y) != 0) return diverge(self);
    for (int i = 0; i < ${NAME}_OUTPUTS; ++i)
        if (run->has_inputs || !HAS_FEEDTHROUGH[i]) run->values[FIRST_OUTPUT + i] = y[i];
    run->is_pending = 0;
    return STATUS_OK;
}

/* How many samples lie between the origin and the `end` of a `step`, and whether the next one
 * `is_due` then. The slack lets a step that is the sample time rounded count as one sample. */
static double count_samples(const Run *run, double end, double step, int *is_due)
{
    const double period = run->values[SAMPLE_TIME];
    double position, slack;
    if (period == 0.0) {
        *is_due = 1;
        return 1.0;
    }
    position = (end - run->origin) / period;
    slack = 1e-6 + 1e-3 * fmin(step / period, 1.0);
    *is_due = ceil(position - slack) <= position + slack;
    return ceil(position - slack);
}

static Status change_mode(Instance *self, Mode from, Mode to, const char *refusal)
{
    if (!self || self->run.mode != from) return fail(self, refusal);
    self->run.mode = to;
    return STATUS_OK;
}

static Status set_value(Instance *self, Reference reference, double value)
{
    Run *run = &self->run;
    if (reference >= VALUE_COUNT) return fail(self, "No variable has this value reference.");
    if (!isfinite(value)) return fail(self, "An input or a parameter must be finite.");
    if (reference >= SAMPLE_TIME) {
        if (run->mode > INITIALIZING)
            return fail(self, "A parameter cannot be set after initialization.");
        if (reference == SAMPLE_TIME && value < 0.0)
            return fail(self, "The sample time must not be negative.");
    } else if ((int)reference >= FIRST_OUTPUT) {
        return fail(self, "An output cannot be set.");
    }
    run->values[reference] = value;
    run->has_inputs = 1;
    run->is_pending = run->is_due;
    return STATUS_OK;
}

/* Life cycle */

PUBLIC(const char *, fmi2GetTypesPlatform)(void) { return "default"; }

PUBLIC(const char *, fmi2GetVersion)(void) { return "2.0"; }

PUBLIC(Instance *, fmi2Instantiate)(
    const char *name, int type, const char *guid, const char *resources,
    const Callbacks *callbacks, int is_visible, int is_logging)
{
    Instance *self;
    (void)resources, (void)is_visible, (void)is_logging;
    if (!name) name = "${name}";
    if (type != CO_SIMULATION) {
        report(callbacks, name, "This FMU is for co-simulation only.");
        return NULL;
    }
    if (!guid || strcmp(guid, GUID_TEXT) != 0) {
        report(callbacks, name, "The GUID differs: the description is of another model.");
        return NULL;
    }
    self = calloc(1, sizeof *self + strlen(name) + 1);
    if (!self) {
        report(callbacks, name, "There is not enough memory for an instance.");
        return NULL;
    }
    memcpy(self->name, name, strlen(name));
    if (callbacks) self->callbacks = *callbacks;
    restart(&self->run);
    return self;
}

PUBLIC(void, fmi2FreeInstance)(Instance *self) { free(self); }

/* Only errors are logged, and those always. */
PUBLIC(Status, fmi2SetDebugLogging)(
    Instance *self, int is_logging, size_t count, const char *const *categories)
{
    (void)is_logging, (void)count, (void)categories;
    return self ? STATUS_OK : STATUS_ERROR;
}

PUBLIC(Status, fmi2SetupExperiment)(
    Instance *self, int has_tolerance, double tolerance, double start, int has_stop, double stop)
{
    (void)has_tolerance, (void)tolerance, (void)has_stop, (void)stop;
    if (!self || self->run.mode != INSTANTIATED)
        return fail(self, "The experiment must be set up before initialization.");
    self->run.origin = self->run.time = start;
    return STATUS_OK;
}

PUBLIC(Status, fmi2EnterInitializationMode)(Instance *self)
{
    return change_mode(self, INSTANTIATED, INITIALIZING, "Reset the FMU to initialize it again.");
}

PUBLIC(Status, fmi2ExitInitializationMode)(Instance *self)
{
    return change_mode(self, INITIALIZING, STEPPING, "The FMU is not in initialization mode.");
}

PUBLIC(Status, fmi2Terminate)(Instance *self)
{
    return change_mode(self, STEPPING, TERMINATED, "The FMU is not running.");
}

PUBLIC(Status, fmi2Reset)(Instance *self)
{
    if (!self) return STATUS_ERROR;
    restart(&self->run);
    return STATUS_OK;
}

/* Running */

PUBLIC(Status, fmi2SetReal)(
    Instance *self, const Reference *references, size_t count, const double *values)
{
    Status status = STATUS_OK;
    if (!self) return STATUS_ERROR;
    for (size_t i = 0; i < count && status == STATUS_OK; ++i)
        status = set_value(self, references[i], values[i]);
    if (self->run.mode <= INITIALIZING)
        ${name}_set_state(&self->run.model, self->run.values + FIRST_INITIAL);
    return status;
}

PUBLIC(Status, fmi2GetReal)(
    Instance *self, const Reference *references, size_t count, double *values)
{
    if (!self) return STATUS_ERROR;
    if (self->run.is_pending && preview(self) != STATUS_OK) return STATUS_ERROR;
    for (size_t i = 0; i < count; ++i) {
        if (references[i] >= VALUE_COUNT)
            return fail(self, "No variable has this value reference.");
        values[i] = self->run.values[references[i]];
    }
    return STATUS_OK;
}

PUBLIC(Status, fmi2DoStep)(Instance *self, double time, double step, int is_final)
{
    Run *run;
    double samples;
    int is_due;
    (void)is_final;
    if (!self || self->run.mode != STEPPING) return fail(self, "The FMU is not running.");
    run = &self->run;
    if (!isfinite(step) || step < 0.0)
        return fail(self, "The communication step must be finite and not negative.");
    if (!(fabs(time - run->time) <= 0.01 * step + 1e-9 * fabs(run->time)))
        return fail(self, "A step must start where the last one ended.");
    if (step == 0.0) return STATUS_OK;
    samples = count_samples(run, time + step, step, &is_due);
    for (; (double)run->samples < samples; ++run->samples)
        if (${name}_step(&run->model, run->values, run->values + FIRST_OUTPUT) != 0)
            return diverge(self);
    run->time = time + step;
    if (is_due && run->samples > 0) { /* so that rounding cannot add up */
        run->origin = run->time;
        run->samples = 0;
    }
    run->is_pending = run->is_due = is_due;
    run->has_inputs = 0;
    return STATUS_OK;
}

PUBLIC(Status, fmi2GetRealStatus)(Instance *self, int kind, double *value)
{
    if (!self) return STATUS_ERROR;
    if (kind != LAST_SUCCESSFUL_TIME) return STATUS_DISCARD;
    *value = self->run.time;
    return STATUS_OK;
}

PUBLIC(Status, fmi2GetBooleanStatus)(Instance *self, int kind, int *value)
{
    if (!self) return STATUS_ERROR;
    if (kind != HAS_TERMINATED) return STATUS_DISCARD;
    *value = 0;
    return STATUS_OK;
}

/* Saving and restoring a run */

static Status store(const Instance *self, const void *run, Run **saved)
{
    if (!*saved) *saved = malloc(sizeof(Run));
    if (!*saved) return fail(self, "There is not enough memory to save the state.");
    memcpy(*saved, run, sizeof(Run));
    return STATUS_OK;
}

PUBLIC(Status, fmi2GetFMUstate)(Instance *self, Run **saved)
{
    return self ? store(self, &self->run, saved) : STATUS_ERROR;
}

PUBLIC(Status, fmi2SetFMUstate)(Instance *self, const Run *saved)
{
    if (!self || !saved) return fail(self, "There is no saved state to restore.");
    memcpy(&self->run, saved, sizeof(Run));
    return STATUS_OK;
}

PUBLIC(Status, fmi2FreeFMUstate)(Instance *self, Run **saved)
{
    (void)self;
    if (saved) {
        free(*saved);
        *saved = NULL;
    }
    return STATUS_OK;
}

PUBLIC(Status, fmi2SerializedFMUstateSize)(Instance *self, const Run *saved, size_t *size)
{
    (void)self, (void)saved;
    *size = sizeof(Run);
    return STATUS_OK;
}

PUBLIC(Status, fmi2SerializeFMUstate)(Instance *self, const Run *saved, char *bytes, size_t size)
{
    if (!saved) return fail(self, "There is no saved state to serialize.");
    if (size < sizeof(Run)) return fail(self, "The buffer is too small for the state.");
    memcpy(bytes, saved, sizeof(Run));
    return STATUS_OK;
}

PUBLIC(Status, fmi2DeSerializeFMUstate)(Instance *self, const char *bytes, size_t size, Run **saved)
{
    if (size != sizeof(Run) || memcmp(bytes, GUID_TEXT, sizeof GUID_TEXT) != 0)
        return fail(self, "These bytes are not a state of this FMU.");
    *saved = NULL;
    return store(self, bytes, saved);
}

/* FMI asks for the rest, although this FMU has only real variables and ends each step at once. */

#define NO_VARIABLES(function, type) \
    PUBLIC(Status, function)(Instance *self, const Reference *references, size_t n, type *values) \
    { \
        (void)references, (void)values; \
        return n == 0 ? STATUS_OK : fail(self, "All variables of this FMU are real."); \
    }
NO_VARIABLES(fmi2GetInteger, int)
NO_VARIABLES(fmi2GetBoolean, int)
NO_VARIABLES(fmi2GetString, const char *)
NO_VARIABLES(fmi2SetInteger, const int)
NO_VARIABLES(fmi2SetBoolean, const int)
NO_VARIABLES(fmi2SetString, const char *const)

#define NO_STATUS(function, type) \
    PUBLIC(Status, function)(Instance *self, int kind, type *value) \
    { \
        (void)self, (void)kind, (void)value; \
        return STATUS_DISCARD; \
    }
NO_STATUS(fmi2GetStatus, Status)
NO_STATUS(fmi2GetIntegerStatus, int)
NO_STATUS(fmi2GetStringStatus, const char *)

#define NO_DERIVATIVES(function, type) \
    PUBLIC(Status, function)( \
        Instance *self, const Reference *references, size_t n, const int *orders, type *values) \
    { \
        (void)references, (void)orders, (void)values; \
        return n == 0 ? STATUS_OK : fail(self, "A sampled signal has no time derivatives."); \
    }
NO_DERIVATIVES(fmi2SetRealInputDerivatives, const double)
NO_DERIVATIVES(fmi2GetRealOutputDerivatives, double)

PUBLIC(Status, fmi2GetDirectionalDerivative)(
    Instance *self, const Reference *unknowns, size_t n_unknowns, const Reference *knowns,
    size_t n_knowns, const double *direction, double *change)
{
    (void)unknowns, (void)n_unknowns, (void)knowns, (void)n_knowns, (void)direction, (void)change;
    return fail(self, "This FMU provides no directional derivatives.");
}

PUBLIC(Status, fmi2CancelStep)(Instance *self) { return fail(self, "No step is under way."); }
