// Loads what a cell imports, from the working folder.
'use strict';
const Module = require('module'), path = require('path'), {pathToFileURL} = require('url');

// `require` also finds NODE_PATH's packages, and files by a name without its ending.
const leftToRequire = /^ERR_(MODULE_NOT_FOUND|UNSUPPORTED_DIR_IMPORT|UNKNOWN_FILE_EXTENSION|IMPORT_(ASSERTION_TYPE|ATTRIBUTE)_MISSING)$/;
const here = () => path.resolve('[cell]');

Module._extensions['.ts'] ??= (module, file) => {
  const flags = ['--format=cjs', '--target=node18', '--log-level=error'];
  const done = require('child_process').spawnSync('esbuild', [file, ...flags], {encoding: 'utf8', maxBuffer: Infinity});
  if (done.status !== 0) throw new SyntaxError(`esbuild cannot compile ${file}: ${done.error?.message ?? done.stderr}`);
  module._compile(done.stdout, file);
};

// nativeImport is `import()` in the folder where the interpreter started.
module.exports = nativeImport => {
  async function find(specifier, options) {
    try {
      return await nativeImport(/^\.\.?\//.test(specifier) ? new URL(specifier, pathToFileURL(here())).href : specifier, options);
    } catch (error) {
      if (!leftToRequire.test(error?.code)) throw error;
      const required = Module.createRequire(here());
      let file;
      try {
        file = required.resolve(specifier);
      } catch {
        throw error;
      }
      if (!/\.(ts|json)$/.test(file)) return nativeImport(pathToFileURL(file).href, options);
      const exported = required(file);
      return file.endsWith('.ts') ? exported : {default: exported};
    }
  }

  async function load(specifier, options, names = []) {
    const module = await find(String(specifier), options), missing = names.find(name => !(name in module));
    if (missing) throw new SyntaxError(`The module '${specifier}' has no export named '${missing}'`);
    return module;
  }

  return Object.defineProperty(load, 'meta', {get: () => ({url: pathToFileURL(here()).href, dirname: process.cwd()})});
};
