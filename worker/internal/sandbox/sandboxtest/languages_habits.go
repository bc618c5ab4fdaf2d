package sandboxtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

// with is a program and its other files, given as each one's path and then its text.
func with(code string, files ...string) schema.Request {
	req := schema.Request{Code: code}
	for i := 0; i < len(files); i += 2 {
		req.Files = append(req.Files, schema.InputFile{Path: files[i], Text: files[i+1]})
	}
	return req
}

func compilerWithin(req schema.Request, limits schema.Limits) schema.Request {
	req.CompileLimits = limits
	return req
}

func compilerEnds(status schema.Status, says string) func(*testing.T, schema.Result) {
	return func(t *testing.T, got schema.Result) {
		if got.Compile.Status != status || !strings.Contains(got.Compile.Stderr, says) {
			t.Errorf("the compiler gave %+v, want %s with %q", got.Compile, status, says)
		}
	}
}

func hasTests(want string) func(*testing.T, schema.Result) {
	return func(t *testing.T, got schema.Result) {
		var each []string
		for _, test := range got.Tests {
			each = append(each, fmt.Sprint(test.Name, "=", test.Status))
		}
		equal(t, "tests", strings.Join(each, " "), want)
	}
}

var tight = schema.Limits{MemoryMB: 96}

const nodeGarbage = "let kept = []; for (let i = 0; i < 600; i++) kept[i % 16] = new Array(1 << 17).fill(i + 0.5); console.log('fits');"

// habits are the ways in which models write programs, and in which those go wrong.
var habits = map[schema.Language][]check{
	schema.C: {
		{name: "SeveralFiles", stdout: "7\n", request: with("#include <stdio.h>\n#include \"lib/n.h\"\nint main() { printf(\"%d\\n\", n()); }",
			"lib/n.h", "int n(void);", "-o.c", "\ufeffint n(void) {\r\nreturn 7; }\r\n")},
		{name: "CompileNeverEnds", status: schema.StatusCompileError, also: compilerEnds(schema.StatusTimeout, ""),
			request: compilerWithin(with(`asm(".rept 99999\n.rept 99999\n.endr\n.rept 999\n.set x,1\n.endr\n.endr");`), schema.Limits{TimeoutMS: 200})},
		{name: "CompileTakesAllMemory", status: schema.StatusCompileError, also: compilerEnds(schema.StatusMemoryLimit, ""),
			request: compilerWithin(with(`#include "/dev/zero"`), schema.Limits{MemoryMB: 64})},
		{name: "CompileFillsTheDisk", status: schema.StatusCompileError, also: compilerEnds(schema.StatusError, "No space left"),
			request: compilerWithin(with("char all[1 << 25] = {1}; int main() {}"), schema.Limits{DiskMB: 8})},
		{name: "TooLargeForSoManyCases", status: schema.StatusCompileError, also: compilerEnds(schema.StatusError, "for 1000 cases"),
			request: schema.Request{Cases: make([]schema.Case, 1000), Code: "char all[9 << 20] = {1}; int main() {}"}},
		{name: "EachCaseGetsTheProgramAsCompiled", also: func(t *testing.T, got schema.Result) { equal(t, "passed", *got.Passed, 10) },
			request: schema.Request{Cases: make([]schema.Case, 10), Code: `#include <stdlib.h>
int main() { return system("test ! -e .build/mark -a ! -e /tmp/mark && rm .build/main && echo 'exit 1' >.build/main && touch .build/mark /tmp/mark") != 0; }`}},
	},
	schema.CPP: {
		{name: "ThreadsAndADeepStack", stdout: "1000000 1000000\n", request: with(`#include <bits/stdc++.h>
#include <bits/stdc++.h>
int deep(int n) { volatile char frame[64] = {1}; return n ? deep(n - 1) + frame[0] : 0; }
int main() { std::cout << deep(1000000) << " " << std::async(std::launch::async, deep, 1000000).get() << "\n"; }`)},
		{name: "NoHeaderComesUnasked", status: schema.StatusCompileError, request: with("int main() { std::vector<int> v; }")},
		{name: "OwnNamesDoNotClash", stdout: "3\n", request: with("#include <cstdio>\nusing namespace std;\nint count = 1, y1 = 2;\nint main() { printf(\"%d\\n\", count + y1); }")},
		{name: "AllOfTheHeaderClashes", status: schema.StatusCompileError,
			request: with("#include <bits/stdc++.h>\nusing namespace std;\nint promise;\nint main() { return promise; }")},
		{name: "Newer", stdout: "2\n", request: with("#include <bits/stdc++.h>\nint main() { std::cout << std::popcount(5u) + std::set<int>().contains(1) << '\\n'; }")},
		{name: "Older", stdout: "1\n", request: with("#include <bits/stdc++.h>\nint main() { int requires = 1; std::cout << requires << '\\n'; }")},
		{name: "MacroBeforeTheHeader", status: schema.StatusError, stderr: "out-of-bounds",
			request: with("#define _GLIBCXX_DEBUG\n#include <bits/stdc++.h>\nint main() { return std::vector<int>(1)[1] * 0; }")},
		{name: "RefusedAllocation", status: schema.StatusMemoryLimit, stderr: "bad_alloc", request: with("int main() { char *volatile p = new char[1L << 60]; }")},
		{name: "CompilerIsNotCounted", request: limited(with("#include <bits/stdc++.h>\nint main() {}"), schema.Limits{MemoryMB: 16, CPUMS: 20_000}),
			also: func(t *testing.T, got schema.Result) {
				equal(t, "a small peak", got.Usage.PeakMemoryBytes < 16<<20, true)
			}},
	},
	schema.Java: {
		{name: "MainIsFoundAnywhere", stdout: "é 7\n", request: with(
			"package a.b;\npublic class Any { static void main(int n) {} }\nclass Other { static class In { public static void main(String... x) { System.out.println(\"é \" + Lib.N); } } }",
			"Lib.java", "\ufeffpackage a.b;\r\npublic class Lib { static int N = 7; public static void main(String[] x) {} }")},
		{name: "MainInAnotherFile", stdout: "7\n", request: with("public class Solution { int n() { return 7; } }",
			"Main.java", "public class Main { public static void main(String[] x) { System.out.println(new Solution().n()); } }")},
		{name: "AWaitingCompilerSaysTheSame", status: schema.StatusCompileError, request: with("public class Odd {\nint n = \"\"; }"),
			also: compilerEnds(schema.StatusError, "Odd.java:2: error")},
		{name: "NoMain", status: schema.StatusCompileError, request: with("class A {}"), also: compilerEnds(schema.StatusError, "main(String[]")},
		{name: "DeepStack", stdout: "500000\n", request: with(
			"class A { static int deep(int n) { return n == 0 ? 0 : deep(n - 1) + 1; } public static void main(String[] x) { System.out.println(deep(500000)); } }")},
		{name: "GarbageFits", stdout: "1\n", request: limited(with(`class A { public static void main(String[] x) { byte[][] kept = new byte[16][];
for (int i = 0; i < 900; i++) kept[i % 16] = new byte[1 << 20]; System.out.println(Runtime.getRuntime().availableProcessors()); } }`), tight)},
		{name: "OutOfMemoryInAThread", status: schema.StatusMemoryLimit, stderr: "OutOfMemoryError", request: limited(with(
			"class A { public static void main(String[] x) { new Thread(() -> System.out.println(new long[1 << 26].length)).start(); } }"), tight)},
		{name: "SayingSoIsNotRunningOut", status: schema.StatusError, stderr: "OutOfMemoryError", request: with(
			`class A { public static void main(String[] x) { throw new OutOfMemoryError("Java heap space"); } }`)},
	},
	schema.Go: {
		{name: "SeveralFiles", stdout: "3 1\n", request: with("package main\nimport (\"fmt\"; \"runtime\")\nfunc main() { fmt.Println(n(), runtime.GOMAXPROCS(0)) }",
			"n.go", "package main\nfunc n() int { return 3 }")},
		{name: "AModule", stdout: "3\n", request: with("package main\nimport (\"fmt\"; \"m/lib\")\nfunc main() { fmt.Println(lib.N) }",
			"go.mod", "module m\ngo 1.19\n", "lib/lib.go", "package lib\nconst N = 3")},
		{name: "InternalPackagesStayClosed", status: schema.StatusCompileError, request: with("package main\nimport _ \"internal/cpu\"\nfunc main() {}")},
		{name: "ARarerPackage", stdout: "a+b\n", request: with("package main\nimport (\"fmt\"; \"net/url\")\nfunc main() { fmt.Println(url.QueryEscape(\"a b\")) }")},
		{name: "NotAProgram", status: schema.StatusCompileError, request: with("package solution\nfunc F() {}")},
		{name: "GarbageFits", stdout: "60\n", request: limited(with(`package main
import ("bytes"; "fmt")
func main() { kept := make([][]byte, 60); for i := 0; i < 900; i++ { kept[i%60] = bytes.Repeat([]byte{1}, 1<<20) }; fmt.Println(len(kept)) }`), schema.Limits{MemoryMB: 112})},
	},
	schema.Rust: {
		{name: "ModulesAndADeepStack", stdout: "1000000\n", request: with(`mod lib; fn main() { println!("{}", lib::deep(1000000)); }`,
			"lib.rs", "pub fn deep(n: u32) -> u32 { let one = std::hint::black_box([1; 8]); if n == 0 { 0 } else { deep(n - 1) + std::hint::black_box(&one)[0] } }")},
	},
	schema.JavaScript: {
		{name: "GarbageFits", stdout: "fits\n", request: limited(with(nodeGarbage), tight)},
		{name: "DeepStackWithAnEnd", stdout: "300000 RangeError\n", request: with(
			"const deep = n => n ? deep(n - 1) + 1 : 0; try { deep(-1); } catch (e) { console.log(deep(300000), e.name); }")},
	},
	schema.TypeScript: {
		{name: "ImportsAndAwait", stdout: "b 3 1\n", request: with(
			`import path from "path"; import {n} from "./lib"; enum E { A, B }; console.log(path.basename("a/b"), await Promise.resolve<number>(n), E.B);`,
			"lib.ts", "export const n: number = 3;")},
		{name: "TraceNamesTheLine", status: schema.StatusError, stderr: "main.ts:3", request: with("type T = {};\n\nthrow new Error();")},
	},
	schema.Ruby: {
		{name: "RequireAndADeepStack", stdout: "100000\n", request: with("require_relative 'lib'; puts deep(100_000)", "lib.rb", "def deep(n) n.zero? ? 0 : deep(n - 1) + 1 end")},
	},
	schema.Pytest: {
		{name: "EachTest", status: schema.StatusError, also: hasTests("test_a=passed test_b[<&>]=failed test_c=skipped test_d=error test_e=passed"),
			request: with(`import pytest
from solution import n
def test_a(): assert n == 1
@pytest.mark.parametrize("x", ["<&>"])
def test_b(x): assert n == x
def test_c(): pytest.skip()
def test_d(missing): pass`, "solution.py", "n = 1", "tests/test_more.py", "def test_e(): pass")},
		{name: "EarlyExitIsNoPass", status: schema.StatusError, stderr: "before any test", request: with("import os\nos._exit(0)\ndef test_a(): assert False")},
		{name: "PytestsOwnExitIsNoPass", status: schema.StatusError, stderr: "cut short",
			request: with("import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit('now', 0)")},
		{name: "SkippingIsNoPass", status: schema.StatusError, stderr: "every test was skipped", request: with("import unittest\ndef test_a(): raise unittest.SkipTest")},
		{name: "LateExitIsNoPass", status: schema.StatusError, stderr: "a test failed", also: hasTests("test_a=failed"),
			request: with("import atexit, os\natexit.register(os._exit, 0)\ndef test_a(): assert False")},
	},
}
