SEAWEEDFS_VERSION := 4.18

PACKAGES += seaweedfs

.PHONY: seaweedfs

# A real S3 server for the snapshot store's tests, which skip if weed is not on PATH.
seaweedfs: $(TOOLS_DIR)/bin/weed

$(TOOLS_DIR)/bin/weed:
	if command -v micromamba >/dev/null && micromamba create --quiet --yes --prefix $(TOOLS_DIR)/seaweedfs \
		--override-channels --channel conda-forge seaweedfs=$(SEAWEEDFS_VERSION); \
	then mkdir -p $(@D) && ln -sf ../seaweedfs/bin/weed $@; \
	else echo "SeaweedFS was not installed; without weed on PATH, the tests of s3:// are skipped." >&2; fi
