/* sbx plugin */
#include "cli/options.h"
#include "cli/terminal.h"
#include "plugin/describe.h"

#include <stdio.h>

/* Takes a path, a file in the plugin folder, or the NAME of sbx_NAME.so there. */
static char *module_named(const char *name)
{
    if (strchr(name, '/'))
        return realpath(name, NULL) ?: must(strdup(name));
    return format(strstr(name, ".so") ? "%s" : "sbx_%s.so", name);
}

static void print_description(json_object *plugin)
{
    json_object *enforces = json_member(plugin, "enforces", json_type_array);
    json_object *options = json_member(plugin, "options", json_type_array);

    printf("%s: %s\n", json_member_text(plugin, "name"), json_member_text(plugin, "summary") ?: "");
    printf("  path      %s\n", json_member_text(plugin, "path"));
    printf("  kind      %s\n", json_member_text(plugin, "kind"));
    printf("  ABI       %d\n", json_object_get_int(json_member(plugin, "abi", json_type_int)));
    for (size_t i = 0, count = json_object_array_length(enforces); i < count; i++)
        printf("%s%s%s", i ? " " : "  enforces  ",
               json_object_get_string(json_object_array_get_idx(enforces, i)),
               i + 1 == count ? "\n" : "");
    for (size_t i = 0; i < json_object_array_length(options); i++) {
        json_object *option = json_object_array_get_idx(options, i);
        json_object *fallback = json_object_object_get(option, "default");
        bool required = json_object_get_boolean(json_member(option, "required", json_type_boolean));

        printf("  option    %s (%s%s%s)\n", json_member_text(option, "name"),
               json_member_text(option, "type") ?: "unknown",
               required   ? ", required"
               : fallback ? ", default "
                          : "",
               fallback ? json_line(fallback) : "");
        if (json_member_text(option, "help"))
            printf("              %s\n", json_member_text(option, "help"));
    }
}

static int plugin_main(const struct options *options)
{
    struct error error;

    if (!options->operands[0]) {
        error_set(&error, "name a plugin, as in `sbx plugin audit` or `sbx plugin ./mine.so`");
        return report_failure(options->json, "sbx: ", &error);
    }

    cleanup_free char *module = module_named(options->operands[0]);
    cleanup_json json_object *plugin = describe_module(module, &error);
    if (!plugin)
        return report_failure(options->json, "sbx: ", &error);
    if (options->json)
        puts(json_line(plugin));
    else
        print_description(plugin);
    return finish_printing(0);
}

const struct command plugin_command = {
    .name = "plugin",
    .summary = "Show a plugin's kind, ABI, options and what it enforces",
    .usage = "Usage: sbx plugin [OPTION...] NAME|FILE",
    .options = "json ",
    .operands = 1,
    .main = plugin_main,
};
