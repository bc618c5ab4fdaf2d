package language

import (
	"cmp"
	"math"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// Site says where one program's parts are in its sandbox, and what it may use.
type Site struct {
	// Tool is the command that Detect found: $TOOL, in the folder $BIN.
	Tool string
	// Sources are the code's file, which is $SOURCE, and then the others. In Run, $SOURCES is a word for each.
	Sources []string
	// Build, Kit and Warm are the folders $BUILD, $KIT and $WARM, and Report is the file $REPORT.
	Build, Kit, Warm, Report string
	// Limits give $CPUS and $MEMORY_MB, of which $HEAP_MB is for a runtime's heap and $STACK_MB for a thread's stack.
	Limits schema.Limits
}

// StackBytes is what the main thread's stack may grow to. Endless recursion
// then ends as it does anywhere, and not as a lack of memory.
func (s Site) StackBytes() int64 { return max(s.Limits.MemoryMB/2, 8) << 20 }

func (s Site) variables() map[string]string {
	// A runtime needs this much beside its heap. gVisor allows no stack over 128 MiB.
	const leastOverheadMB, mostStackMB = 48, 120
	memory, number := s.Limits.MemoryMB, func(n int64) string { return strconv.FormatInt(n, 10) }
	return map[string]string{
		"TOOL": s.Tool, "BIN": path.Dir(s.Tool), "SOURCE": cmp.Or(s.Sources...),
		"BUILD": s.Build, "KIT": s.Kit, "WARM": s.Warm, "REPORT": s.Report,
		"CPUS": number(int64(math.Ceil(s.Limits.CPUs))), "MEMORY_MB": number(memory),
		"HEAP_MB":  number(max(memory-max(memory/8, leastOverheadMB), memory/3, 8)),
		"STACK_MB": number(min(max(memory/4, 1), mostStackMB)),
	}
}

var reference = regexp.MustCompile(`\$[A-Z_]+|\$\{[A-Z_]+\}`)

// expand leaves alone what is no variable of a Site, such as a shell's own.
func expand(text string, variables map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		return cmp.Or(variables[strings.Trim(found, "${}")], found)
	})
}

// Command is an executable with its arguments, and the variables that it needs.
type Command struct {
	Args []string
	// Env gives way to a request's variables, and those to Fixed.
	Env, Fixed map[string]string
}

func (d Definition) command(variables map[string]string) Command {
	c := Command{Env: map[string]string{}}
	for name, value := range d.Env {
		c.Env[name] = expand(value, variables)
	}
	return c
}

func (d Definition) script(text string, s Site) Command {
	variables := s.variables()
	c := d.command(variables)
	c.Args, c.Fixed = append([]string{"/bin/sh", "-ec", text, d.Name}, s.Sources...), variables
	return c
}

// CompileCommand returns what compiles a program, in the folder of its sources.
func (d Definition) CompileCommand(s Site) Command {
	return d.script(`mkdir -p "$BUILD"; `+d.Compile, s)
}

// StandbyCommand returns what starts a compiler ahead.
func (d Definition) StandbyCommand(s Site) Command { return d.script(d.Standby, s) }

// RunCommand returns what runs a program.
func (d Definition) RunCommand(s Site) Command {
	variables := s.variables()
	c := d.command(variables)
	for _, word := range d.Run {
		if word == "$SOURCES" {
			c.Args = append(c.Args, s.Sources...)
		} else {
			c.Args = append(c.Args, expand(word, variables))
		}
	}
	return c
}

// Settings returns the command's variables as NAME=value.
func (c Command) Settings() (list []string) {
	for _, variables := range []map[string]string{c.Env, c.Fixed} {
		for name, value := range variables {
			list = append(list, name+"="+value)
		}
	}
	return list
}
