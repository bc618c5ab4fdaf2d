package sandboxtest

import (
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func (n notebook) imports(t *testing.T) {
	static := javascript("import path, {sep as slash} from 'node:path'\nimport * as lib from './lib.mjs'\nexport const e = 'import(x)'\n" +
		"console.log(path.basename('a/b'), slash, lib.n, e)")
	static.Files = []schema.InputFile{{Path: "lib.mjs", Text: "export const n = 3"}}
	n.checkAll(t,
		check{name: "Dynamic", request: javascript("(await import('node:path')).sep"), also: shows("text/plain", `"'/'"`)},
		check{name: "Static", request: static, stdout: "b / 3 import(x)\n"},
		check{name: "KeptAndRepeated", request: javascript("import path from 'path'; lib.n + slash"), also: shows("text/plain", `"'3/'"`)},
		check{name: "NoSuchModule", request: javascript("import 'absent'"), status: schema.StatusError, stderr: "'absent'"},
		check{name: "NoSuchExport", request: javascript("import {absent} from 'path'"), status: schema.StatusError, stderr: "no export named 'absent'"},
	)
}

func (n notebook) typescript(t *testing.T) {
	if !n.rig.image.Runtime.Has(schema.TypeScript) {
		t.Skip("the image has no esbuild")
	}
	in := func(code string, files ...schema.InputFile) schema.Request {
		return schema.Request{Language: schema.TypeScript, Code: code, Files: files}
	}
	n.checkAll(t,
		check{name: "Declare", request: in(
			"import {two, Pair} from './pair'; import os from 'os'\nenum E { A, B }\nconst v: number = await Promise.resolve(two); class C { m = E.B }",
			schema.InputFile{Path: "pair.ts", Text: "export type Pair = [1, 1]; export const two: number = 2"})},
		check{name: "Kept", request: in("(v as number) + new C().m + os.EOL.length"), also: shows("text/plain", `"4"`)},
		check{name: "DeclareAgain", request: in("const v = 7; class C {}")},
		check{name: "JavaScriptSeesIt", request: javascript("v"), also: shows("text/plain", `"7"`)},
		check{name: "TraceNamesTheLine", request: in("type T = {};\n\nthrow new Error('x')"), status: schema.StatusError, stderr: ">:3:7"},
		check{name: "DoesNotCompile", request: in("let = = ;"), status: schema.StatusCompileError, also: keepsState(true)},
	)
}
