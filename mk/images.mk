PACKAGES += image-tools
TOOLS += images

.PHONY: image-tools images

image-tools:
	scripts/need-debs mmdebstrap debian-archive-keyring uidmap docker-registry

# Most of a build is dpkg on one core, so the two run side by side.
images: build image-tools
	printf '%s\n' base data | xargs -P2 -n1 bin/sandfleet image build
