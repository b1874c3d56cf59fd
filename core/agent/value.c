#include "agent/value.h"

#include "base/text.h"

#include <ctype.h>

#define REPLACEMENT_CHARACTER 0xfffd

struct parser {
    const char *start, *at, *end;
    size_t values;
    struct error *error;
};

/* By the letter that follows the backslash. */
static const char escapes[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                  ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};

static int fail_here(const struct parser *parser, const char *problem)
{
    if (parser->at == parser->end)
        return fail(parser->error, "the JSON is cut short; keep all of it on one line");
    return fail(parser->error, "bad JSON at byte %td: %s", parser->at - parser->start + 1, problem);
}

static bool sees(const struct parser *parser, const char *word)
{
    size_t size = strlen(word);

    return size <= (size_t)(parser->end - parser->at) && memcmp(parser->at, word, size) == 0;
}

static bool eat(struct parser *parser, const char *word)
{
    bool seen = sees(parser, word);

    parser->at += seen ? strlen(word) : 0;
    return seen;
}

/* Gives whether there were any. */
static bool eat_all(struct parser *parser, const char *characters)
{
    const char *from = parser->at;

    while (parser->at < parser->end && *parser->at && strchr(characters, *parser->at))
        parser->at++;
    return parser->at > from;
}

static void eat_space(struct parser *parser)
{
    eat_all(parser, " \t\r\n");
}

/* What people write that JSON does not have. */
static const struct {
    const char *starts[4], *fix;
} habits[] = {
    {{"'", "\u2018", "\u201c", "\u201d"}, "use straight double quotes"},
    {{"#", "//", "/*", "```"}, "JSON has no comments or fences; remove this"},
    {{"NaN", "Infinity"}, "JSON has no such number; write null"},
    {{"None", "True", "False"}, "write null, true or false"},
};

static int fail_expecting(const struct parser *parser, const char *what)
{
    cleanup_free char *expected = format("expected %s", what);

    for (size_t i = 0; i < COUNT(habits); i++)
        for (size_t j = 0; j < COUNT(habits[i].starts) && habits[i].starts[j]; j++)
            if (sees(parser, habits[i].starts[j]))
                return fail_here(parser, habits[i].fix);
    return fail_here(parser, expected);
}

/* The UTF-16 unit that a \u escape at `at` names, or -1. */
static int escaped_unit(const char *at, const char *end)
{
    int unit = 0;

    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    for (const char *digit = at + 2; digit < at + 6; digit++) {
        if (!isxdigit((unsigned char)*digit))
            return -1;
        unit = unit << 4 | (*digit <= '9' ? *digit - '0' : (*digit | ' ') - 'a' + 10);
    }
    return unit;
}

/* Whether all eight bytes are ASCII that stands for itself. Each test borrows into a top bit. */
static bool eight_are_plain(const char *at)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t word;

    memcpy(&word, at, sizeof word);

    uint64_t controls = word - ones * ' ', quotes = (word ^ ones * '"') - ones,
             backslashes = (word ^ ones * '\\') - ones;
    return ((word | controls | quotes | backslashes) & ones * 0x80) == 0;
}

static const char *skip_plain(const char *at, const char *end)
{
    while (end - at >= 8 && eight_are_plain(at))
        at += 8;
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

static int parse_escape(struct parser *parser)
{
    if (parser->end - parser->at >= 2 && escapes[(unsigned char)parser->at[1]])
        parser->at += 2;
    else if (escaped_unit(parser->at, parser->end) >= 0)
        parser->at += 6;
    else
        return fail_here(parser, "no such escape; write a backslash as \\\\");
    return 0;
}

static int parse_non_ascii(struct parser *parser)
{
    size_t size = 0;

    while (parser->at + size < parser->end && parser->at[size] & 0x80)
        size++;

    size_t valid = utf8_span(parser->at, size);
    parser->at += valid;
    return valid < size ? fail_here(parser, "this is not UTF-8; save the text as UTF-8") : 0;
}

/* From just after the opening quote. */
static int parse_string(struct parser *parser)
{
    for (;;) {
        const char *at = parser->at = skip_plain(parser->at, parser->end);

        if (at == parser->end || (unsigned char)*at < ' ')
            return fail_here(parser, "a control character needs an escape, such as \\t");
        if (*at == '"')
            break;
        if ((*at == '\\' ? parse_escape(parser) : parse_non_ascii(parser)) < 0)
            return -1;
    }
    parser->at++;
    return 0;
}

static int parse_number(struct parser *parser)
{
    static const char digits[] = "0123456789";

    eat(parser, "-");
    if (!eat(parser, "0") && !eat_all(parser, digits))
        return fail_expecting(parser, "a value");
    if (eat(parser, ".") && !eat_all(parser, digits))
        return fail_expecting(parser, "a digit");
    if (!eat(parser, "e") && !eat(parser, "E"))
        return 0;
    if (!eat(parser, "+"))
        eat(parser, "-");
    return eat_all(parser, digits) ? 0 : fail_expecting(parser, "a digit");
}

static int parse_name(struct parser *parser, struct value *member)
{
    struct value name = {VALUE_STRING, parser->at};

    if (!eat(parser, "\""))
        return fail_expecting(parser, "a name in double quotes");
    if (parse_string(parser) < 0)
        return -1;
    name.size = (size_t)(parser->at - name.source);
    member->name = value_text(&name);
    if (!member->name)
        return fail(parser->error, "a name may not hold \\u0000");
    eat_space(parser);
    return eat(parser, ":") ? 0 : fail_expecting(parser, "a colon");
}

static int parse_value(struct parser *parser, struct value *value, int depth);

/* From just after the opening bracket. */
static int parse_members(struct parser *parser, struct value *parent, int depth)
{
    const char *closing = parent->type == VALUE_OBJECT ? "}" : "]";

    if (depth > NESTING_MAX)
        return fail(parser->error, "the JSON is nested more than %d deep", NESTING_MAX);
    eat_space(parser);
    for (struct value **link = &parent->first; !eat(parser, closing); link = &(*link)->next) {
        cleanup_value struct value member = {0};

        if ((parent->type == VALUE_OBJECT && parse_name(parser, &member) < 0) ||
            parse_value(parser, &member, depth) < 0)
            return -1;

        bool more = eat(parser, ",");
        if (!more && !sees(parser, closing))
            return fail_expecting(parser, "a comma or a closing bracket");
        *link = must(malloc(sizeof member));
        **link = member;
        member = (struct value){0};
        eat_space(parser);
        if (more && sees(parser, closing))
            return fail_here(parser, "remove the comma before this bracket");
    }
    return 0;
}

/* With the space on both sides of it. */
static int parse_value(struct parser *parser, struct value *value, int depth)
{
    int status = 0;

    if (++parser->values > VALUES_MAX)
        return fail(parser->error, "the JSON has more than %d values", VALUES_MAX);
    eat_space(parser);
    value->source = parser->at;
    if (eat(parser, "\"")) {
        value->type = VALUE_STRING;
        status = parse_string(parser);
    } else if (eat(parser, "{") || eat(parser, "[")) {
        value->type = *value->source == '{' ? VALUE_OBJECT : VALUE_ARRAY;
        status = parse_members(parser, value, depth + 1);
    } else if (eat(parser, "true") || eat(parser, "false")) {
        value->type = VALUE_BOOLEAN;
    } else if (eat(parser, "null")) {
        value->type = VALUE_NULL;
    } else {
        value->type = VALUE_NUMBER;
        status = parse_number(parser);
    }
    value->size = (size_t)(parser->at - value->source);
    eat_space(parser);
    return status;
}

int value_parse(struct value *root, const char *text, size_t size, struct error *error)
{
    struct parser parser = {text, text, text + size, .error = error};

    if (parse_value(&parser, root, 0) < 0)
        return -1;
    if (parser.at < parser.end)
        return fail_here(&parser, "text follows the end; put one object on each line");
    return 0;
}

void value_free(struct value *value)
{
    for (struct value *member; (member = value->first);) {
        value->first = member->next;
        value_free(member);
        free(member);
    }
    free(value->name);
}

const struct value *value_member(const struct value *object, const char *name, unsigned types)
{
    if (!object || object->type != VALUE_OBJECT)
        return NULL;
    for (const struct value *member = object->first; member; member = member->next)
        if (equal(member->name, name))
            return member->type & types ? member : NULL;
    return NULL;
}

static char *put_utf8(char *to, int code)
{
    static const int leads[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    *to++ = (char)(leads[following] | code >> 6 * following);
    while (following-- > 0)
        *to++ = (char)(0x80 | (code >> 6 * following & 0x3f));
    return to;
}

/* The character that the escape at *at stands for. Moves *at past it. */
static int unescape(const char **at, const char *end)
{
    int unit = escaped_unit(*at, end);

    *at += unit < 0 ? 2 : 6;
    if (unit < 0)
        return escapes[(unsigned char)(*at)[-1]];
    if (unit < 0xd800 || unit > 0xdfff)
        return unit;

    int low = escaped_unit(*at, end);
    if (unit >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
        return REPLACEMENT_CHARACTER;
    *at += 6;
    return 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
}

void value_add_string(struct buffer *out, const struct value *string)
{
    const char *at = string->source + 1, *end = string->source + string->size - 1;

    /* No escape is shorter than what it stands for. */
    char *room = buffer_reserve(out, string->size), *to = room;

    while (at < end) {
        if (*at == '\\') {
            to = put_utf8(to, unescape(&at, end));
        } else {
            const char *escape = memchr(at, '\\', (size_t)(end - at)) ?: end;

            to = mempcpy(to, at, (size_t)(escape - at));
            at = escape;
        }
    }
    buffer_commit(out, (size_t)(to - room));
}

char *value_text(const struct value *string)
{
    cleanup_buffer struct buffer text = {0};

    if (!string)
        return NULL;
    value_add_string(&text, string);
    return strlen(buffer_text(&text)) == text.size ? must(strdup(buffer_text(&text))) : NULL;
}

char *value_source(const struct value *value)
{
    char *copy = value ? must(strndup(value->source, value->size)) : NULL;

    /* It can only be space between two values, but some clients would take it for a line's end. */
    for (char *at = copy; at && (at = strchr(at, '\r'));)
        *at = ' ';
    return copy;
}

const char *value_type_name(enum value_type type)
{
    static const char *const names[] = {"null",     "a boolean", "a number",
                                        "a string", "an array",  "an object"};

    return names[__builtin_ctz(type)];
}
