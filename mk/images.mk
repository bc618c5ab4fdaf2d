PACKAGES += image-tools
TOOLS += images

# The tests need base and data, and also check a Debian 13 image that is there.
IMAGES ?= data base $(if $(LONG),base-13 data-13 languages)

.PHONY: image-tools images

image-tools:
	scripts/need-debs mmdebstrap debian-archive-keyring uidmap docker-registry

# Most of a build is dpkg on one core, so two run side by side.
images: build image-tools
	printf '%s\n' $(IMAGES) | xargs -P2 -n1 bin/sandfleet image build
