// Node queues what a full pipe does not take, and loses that if it exits or is stopped.
for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);

// Node 20.19 and later run a .js file that has `import` statements as a module. This teaches an older one.
const Module = require('module'), main = process.argv[1];

function hasModuleSyntax(source) {
  if (!/\b(import|export|await)\b/.test(source)) return false;
  try {
    require('vm').compileFunction(source);
    return false;
  } catch (error) {
    return /import statement|import\.meta|token 'export'|await/.test(error.message) ||
      /\bawait\b/.test(source) && isValidWithAwait(source);
  }
}

// `f(await g())` fails with a message that does not mention it.
function isValidWithAwait(source) {
  try {
    return Boolean(require('vm').compileFunction(`(async () => {${source}\n})`));
  } catch (error) {
    return /import|export/.test(error.message);
  }
}

module.exports = {hasModuleSyntax};
if (!process.features.require_module && Module.register && main?.endsWith('.js')) {
  const runMain = Module.runMain;
  Module.runMain = (...args) => {
    const {pathToFileURL} = require('url'), fs = require('fs');
    if (!fs.existsSync(main) || !hasModuleSyntax(fs.readFileSync(main, 'utf8'))) return runMain(...args);
    Module.register('./modules.mjs', pathToFileURL(__filename));
    import(pathToFileURL(main));
  };
}
