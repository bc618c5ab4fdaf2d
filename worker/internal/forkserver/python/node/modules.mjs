// A loader hook for start.js: a .js file with module syntax is a module.
import {readFile} from 'node:fs/promises';
import start from './start.js';

export async function load(url, context, next) {
  if (context.format === 'commonjs' && url.startsWith('file:') && url.endsWith('.js')) {
    const source = await readFile(new URL(url), 'utf8');
    if (start.hasModuleSyntax(source)) return {format: 'module', source, shortCircuit: true};
  }
  return next(url, context);
}
