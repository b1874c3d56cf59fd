/* Linked into the sbx that is installed. */
#include "plugin/folder.h"

const char *plugin_folder(void)
{
    return PLUGIN_FOLDER;
}
