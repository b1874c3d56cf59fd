# The client that the docker and podman plugins share.
noinst_LIBRARIES += libengine.a
libengine_a_SOURCES = \
	plugins/shared/engine/api.c \
	plugins/shared/engine/attach.c \
	plugins/shared/engine/backend.c \
	plugins/shared/engine/container.c \
	plugins/shared/engine/decode.c plugins/shared/engine/decode.h \
	plugins/shared/engine/engine.h \
	plugins/shared/engine/image.c \
	plugins/shared/engine/guest_volume.c \
	plugins/shared/engine/oci_config.c \
	plugins/shared/engine/plan.c \
	plugins/shared/engine/sweep.c \
	plugins/shared/engine/verify.c
