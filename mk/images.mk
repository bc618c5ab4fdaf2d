TOOLS += images

.PHONY: images

# Most of a build is dpkg on one core, so the two run side by side.
images: build
	scripts/need-debs mmdebstrap debian-archive-keyring uidmap docker-registry
	printf '%s\n' base data | xargs -P2 -n1 bin/sandfleet image build
