/*
 * amd-iommu-shared: making the extension, if this QEMU has one
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qobject/qobject.h"
#include "device.h"

void avi_create_extension(AviDevice *s)
{
    g_autoptr(GSList) classes = object_class_get_list(TYPE_AVI_EXTENSION,
                                                      false);
    ObjectPropertyIterator each;
    ObjectProperty *property;
    Object *extension;

    if (!classes) {
        return;
    }
    extension = object_new_with_class(classes->data);
    s->extension = AVI_EXTENSION(extension);

    object_class_property_iter_init(&each, classes->data);
    while ((property = object_property_iter_next(&each))) {
        if (!object_property_find(OBJECT(s), property->name)) {
            object_property_add_alias(OBJECT(s), property->name, extension,
                                      property->name)->defval =
                qobject_ref(property->defval);
        }
    }
}

/* It is a device only for the sake of its properties, and is never realized. */
static void class_init(ObjectClass *oc, const void *data)
{
    DEVICE_CLASS(oc)->user_creatable = false;
}

static const TypeInfo types[] = {
    {
        .name = TYPE_AVI_EXTENSION,
        .parent = TYPE_DEVICE,
        .abstract = true,
        .instance_size = sizeof(AviExtension),
        .class_size = sizeof(AviExtensionClass),
        .class_init = class_init,
    },
};

DEFINE_TYPES(types)
