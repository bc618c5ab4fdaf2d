package microvm

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/vmimages/guestos"
)

// qemuArgs describes the machine. Saved sandboxes depend on its devices: see machineVersion.
func qemuArgs(m machine) []string {
	memory := fmt.Sprintf("memory-backend-ram,id=ram,size=%dM", m.size.MemoryMB)
	if m.memory != "" {
		// The guest that is saved writes through to the file; its copies map it privately.
		memory = fmt.Sprintf("memory-backend-file,id=ram,size=%dM,mem-path=%s,share=%t", m.size.MemoryMB, quoted(m.memory), m.saves())
	}
	args := []string{
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-S",
		"-name", "process=qemu-system-x86", // or ps would show a descriptor's number
		"-machine", "microvm,memory-backend=ram,x-option-roms=off,rtc=on", "-bios", "qboot.rom",
		// Five-level paging and `rep movsb` are slow to emulate.
		"-accel", "tcg,tb-size=128", "-cpu", "max,la57=off,erms=off",
		"-smp", strconv.Itoa(m.size.CPUs), "-m", fmt.Sprint(m.size.MemoryMB), "-object", memory,
		"-chardev", "file,id=console,path=/dev/stdout,append=on", "-serial", "chardev:console",
		"-chardev", "socket,id=control,fd=3", "-mon", "chardev=control,mode=control",
		"-chardev", "socket,id=guest,fd=4", "-global", "virtio-mmio.force-legacy=false",
		"-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=guest",
	}
	if m.image != "" {
		disk := fmt.Sprint("driver=null-co,read-zeroes=on,size=", placeholderBytes)
		if m.disk != "" {
			disk = "format=raw,cache=unsafe,discard=unmap,file=" + quoted(m.disk)
		}
		args = append(args,
			"-drive", "id=image,if=none,format=raw,readonly=on,file="+quoted(m.image), "-device", "virtio-blk-device,drive=image",
			// The settings that would follow from the drive are fixed, so that a snapshot fits either.
			"-drive", "id=disk,if=none,werror=report,"+disk, "-device", "virtio-blk-device,drive=disk,write-cache=on")
	}
	if m.used {
		// What pause writes has neither the first nor the last section of a migration.
		args = append(args, "-global", "migration.send-configuration=off", "-machine", "suppress-vmdesc=on")
	}
	if m.restores() {
		return append(args, "-incoming", "defer")
	}
	return append(args, "-kernel", m.kernel, "-initrd", m.initramfs,
		"-append", "reboot=t "+guestos.EmulatedArgs()+" "+kernelArgs())
}

func quoted(path string) string { return strings.ReplaceAll(path, ",", ",,") }
