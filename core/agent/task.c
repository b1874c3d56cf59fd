#include "agent/task.h"

#include "base/text.h"

struct task *task_new(const struct line *line, const struct value *id)
{
    struct task *task = must(malloc(sizeof *task));

    *task = (struct task){
        .id = value_source(id),
        .line = line->number,
        .size = line->size,
        .request.returns = RETURN_CONTENTS,
        .inputs = inputs_new(-1),
        .capture = capture_new(),
        .result = NO_RESULT,
    };
    return task;
}

void task_free(struct task *task)
{
    request_free(&task->request);
    inputs_free(&task->inputs);
    capture_free(&task->capture);
    free(task->id);
    free(task->tier);
    free(task->language);
    free(task);
}

/* A list of these ends with a NULL name. */
struct field {
    const char *name;
    enum value_type type;
    bool required;
};

static const struct field request_fields[] = {
    {"id", VALUE_ANY},          {"code", VALUE_STRING, true},
    {"language", VALUE_STRING}, {"tier", VALUE_STRING},
    {"args", VALUE_ARRAY},      {"stdin", VALUE_STRING},
    {"env", VALUE_OBJECT},      {"limits", VALUE_OBJECT},
    {"files", VALUE_ARRAY},     {NULL}};
static const struct field tool_fields[] = {
    {"code", VALUE_STRING, true}, {"stdin", VALUE_STRING}, {"files", VALUE_ARRAY}, {NULL}};
static const struct field file_fields[] = {
    {"path", VALUE_STRING, true}, {"text", VALUE_STRING}, {"base64", VALUE_STRING}, {NULL}};

static int check_type(const struct value *value, unsigned types, const char *what,
                      struct error *error)
{
    if (value->type & types)
        return 0;
    return fail(error, "%s must be %s, not %s", what, value_type_name(types),
                value_type_name(value->type));
}

/* A null stands for a field that was left out, as typed clients and strict schemas write it. */
static int check_member(const struct value *object, const struct value *member,
                        const struct field *fields, struct error *error)
{
    cleanup_strings struct strings names = {0};

    if (value_member(object, member->name, VALUE_ANY) != member)
        return fail(error, "`%s` is given twice; keep one", member->name);
    for (; fields->name; fields++) {
        if (equal(fields->name, member->name)) {
            cleanup_free char *what = format("`%s`", fields->name);

            return member->type == VALUE_NULL ? 0 : check_type(member, fields->type, what, error);
        }
        strings_add(&names, fields->name);
    }
    return fail_unknown(error, "field", member->name, strings_view(&names));
}

static int check_fields(const struct value *object, const struct field *fields, const char *what,
                        struct error *error)
{
    if (check_type(object, VALUE_OBJECT, what, error) < 0)
        return -1;
    for (const struct value *member = object->first; member; member = member->next)
        if (check_member(object, member, fields, error) < 0)
            return -1;
    for (; fields->name; fields++)
        if (fields->required && !value_member(object, fields->name, fields->type))
            return fail(error, "%s must have `%s`", what, fields->name);
    return 0;
}

static const struct value *first_in(const struct value *object, const char *name)
{
    const struct value *container = value_member(object, name, VALUE_ANY);

    return container ? container->first : NULL;
}

/* An allocated copy of a string that is to become a C string, or NULL. */
static char *read_word(const struct value *value, const char *what, struct error *error)
{
    if (check_type(value, VALUE_STRING, what, error) < 0)
        return NULL;

    char *word = value_text(value);
    if (!word)
        error_set(error, "%s may not hold \\u0000", what);
    return word;
}

static void read_bytes(const struct value *object, const char *name, struct buffer *out)
{
    const struct value *string = value_member(object, name, VALUE_STRING);

    if (string)
        value_add_string(out, string);
}

static int read_base64(const struct value *string, struct buffer *out)
{
    cleanup_buffer struct buffer unescaped = {0};

    if (!memchr(string->source, '\\', string->size))
        return add_from_base64(out, string->source + 1, string->size - 2);
    value_add_string(&unescaped, string);
    return add_from_base64(out, unescaped.data, unescaped.size);
}

static int read_input_file(const struct value *file, struct inputs *inputs, struct error *error)
{
    const struct value *base64 = value_member(file, "base64", VALUE_STRING);
    cleanup_buffer struct buffer contents = {0};
    cleanup_free char *path = NULL;

    if (check_fields(file, file_fields, "a file", error) < 0 ||
        !(path = read_word(value_member(file, "path", VALUE_STRING), "`path`", error)))
        return -1;
    if (!base64 == !value_member(file, "text", VALUE_STRING))
        return fail(error, "`%.200s` must have either `text` or `base64`", path);
    if (base64 && read_base64(base64, &contents) < 0)
        return fail(error, "the `base64` of `%.200s` is not base64; give plain text as `text`",
                    path);
    read_bytes(file, "text", &contents);
    return inputs_add_file(inputs, path, &contents, error);
}

static int read_program(struct task *task, const struct value *object, struct error *error)
{
    size_t index = 0;

    read_bytes(object, "code", &task->request.code);
    read_bytes(object, "stdin", &task->inputs.stdin_bytes);
    for (const struct value *file = first_in(object, "files"); file; file = file->next, index++)
        if (read_input_file(file, &task->inputs, error) < 0)
            return fail_within(error, "files[%zu]", index);
    return request_check(&task->request, error);
}

/* An empty name leaves *name, the default, as it is. */
static int read_name(const struct value *request, const char *field, char **copy, const char **name,
                     struct error *error)
{
    const struct value *string = value_member(request, field, VALUE_STRING);

    if (string && !(*copy = read_word(string, "a name", error)))
        return fail_within(error, "%s", field);
    if (string && **copy)
        *name = *copy;
    return 0;
}

static int read_argument(const struct value *argument, struct strings *args, struct error *error)
{
    char *word = read_word(argument, "each of `args`", error);

    if (!word)
        return -1;
    strings_take(args, word);
    return 0;
}

static int read_variable(const struct value *variable, struct strings *env, struct error *error)
{
    cleanup_free char *what = format("the variable `%.60s`", variable->name);
    cleanup_free char *value = read_word(variable, what, error);

    if (!value)
        return -1;
    if (strchr(variable->name, '='))
        return fail(error, "%s may not have = in its name", what);
    strings_take(env, format("%s=%s", variable->name, value));
    return 0;
}

/* As --limit would be given it. What is no limit stays JSON, to be quoted in the message. */
static char *limit_as_text(const struct value *limit)
{
    cleanup_free char *source = value_source(limit);

    if (limit->type == VALUE_NUMBER)
        return format("%.15g", strtod(source, NULL));
    return (limit->type == VALUE_STRING ? value_text(limit) : NULL) ?: must(strdup(source));
}

static int read_limit(const struct value *limit, struct sbx_limits *limits, struct error *error)
{
    cleanup_free char *text = limit_as_text(limit);

    if (limit->type == VALUE_NULL)
        return limit_find(limit->name, error);
    return limit_parse(limits, limit->name, text, error);
}

int task_read_request(struct task *task, const struct value *json, struct error *error)
{
    struct request *request = &task->request;

    if (json->type == VALUE_ARRAY)
        return fail(error, "put each request on a line of its own, not in an array");
    if (check_fields(json, request_fields, "a request", error) < 0 ||
        read_name(json, "tier", &task->tier, &request->tier, error) < 0 ||
        read_name(json, "language", &task->language, &request->language, error) < 0)
        return -1;
    for (const struct value *each = first_in(json, "args"); each; each = each->next)
        if (read_argument(each, &request->args, error) < 0)
            return -1;
    for (const struct value *each = first_in(json, "env"); each; each = each->next)
        if (read_variable(each, &request->env, error) < 0)
            return -1;
    for (const struct value *each = first_in(json, "limits"); each; each = each->next)
        if (read_limit(each, &request->limits, error) < 0)
            return -1;
    return read_program(task, json, error);
}

int task_read_arguments(struct task *task, const struct value *arguments, struct error *error)
{
    const struct value none = {VALUE_OBJECT};

    if (check_fields(arguments ?: &none, tool_fields, "the arguments", error) < 0)
        return -1;
    return read_program(task, arguments, error);
}
