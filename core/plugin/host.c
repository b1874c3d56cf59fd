/* The table of functions that plugins call. */
#include "plugin/load.h"

#include "plugin/spawn.h"
#include "plugin/step.h"

#include <stdio.h>

static struct plugin *plugin_of(struct sbx_instance *self)
{
    return (struct plugin *)self;
}

static int host_error(struct sbx_instance *self, const char *format, ...)
{
    struct error *error = &plugin_of(self)->error;
    va_list args;

    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    return -1;
}

static const char *fallback(struct sbx_instance *self, const char *name)
{
    for (const struct sbx_option *option = plugin_of(self)->declared.options;
         option && option->name; option++)
        if (equal(option->name, name))
            return option->fallback;
    return NULL;
}

static const config_setting_t *given(struct sbx_instance *self, const char *name)
{
    return setting_member(plugin_of(self)->options, name);
}

static const char *host_text(struct sbx_instance *self, const char *name)
{
    return given(self, name) ? config_setting_get_string(given(self, name)) : fallback(self, name);
}

static int64_t host_number(struct sbx_instance *self, const char *name)
{
    return given(self, name) ? config_setting_get_int(given(self, name))
                             : strtoll(fallback(self, name) ?: "0", NULL, 10);
}

static bool host_flag(struct sbx_instance *self, const char *name)
{
    return given(self, name) ? config_setting_get_bool(given(self, name))
                             : equal(fallback(self, name) ?: "", "true");
}

static const char *const *host_list(struct sbx_instance *self, const char *name)
{
    struct error ignored; /* the type was checked when the plugin was loaded */
    struct strings list = {0};

    setting_texts(&(struct reader){"", &ignored}, given(self, name), &list);
    return strings_view(&list);
}

static void host_note(UNUSED struct sbx_instance *self, const char *topic, const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    step_note(topic, text);
}

static void host_allow(UNUSED struct sbx_instance *self, unsigned seconds)
{
    step_allow(seconds);
}

static pid_t host_spawn(struct sbx_instance *self, const char *const *argv, int stream)
{
    return spawn_start(argv, stream, plugin_of(self)->trust, &plugin_of(self)->error);
}

const struct sbx_host plugin_host = {
    .size = sizeof plugin_host,
    .error = host_error,
    .text = host_text,
    .number = host_number,
    .flag = host_flag,
    .list = host_list,
    .note = host_note,
    .allow = host_allow,
    .spawn = host_spawn,
};
