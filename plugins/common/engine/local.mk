# The client that the docker and podman plugins share.
noinst_LIBRARIES += libengine.a
libengine_a_SOURCES = \
	plugins/common/engine/api.c \
	plugins/common/engine/attach.c \
	plugins/common/engine/backend.c \
	plugins/common/engine/body.h \
	plugins/common/engine/container.c \
	plugins/common/engine/decode.c plugins/common/engine/decode.h \
	plugins/common/engine/engine.h \
	plugins/common/engine/image.c \
	plugins/common/engine/kit.c \
	plugins/common/engine/plan.c \
	plugins/common/engine/sweep.c \
	plugins/common/engine/verify.c
