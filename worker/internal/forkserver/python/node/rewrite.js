// Turns a cell into a script. A script keeps its variables, but cannot import or export.
'use strict';

// Node's own parser. It is internal, so it may be missing.
function parse(code) {
  try {
    return require('internal/deps/acorn/acorn/dist/acorn').parse(code, {
      ecmaVersion: 'latest', allowAwaitOutsideFunction: true, allowImportExportEverywhere: true,
    });
  } catch (error) {
    // V8 says better what is wrong, unless it would blame an import.
    if (error instanceof SyntaxError && /^\s*(import|export)[\s{]/m.test(code)) throw new SyntaxError(error.message);
    return null;
  }
}

function* walk(node) {
  if (node.type) yield node;
  for (const child of Object.values(node)) if (child && typeof child === 'object') yield* walk(child);
}

// A static import becomes a `var`, so that a cell can be run again.
function declare({source, specifiers, attributes = []}, checked) {
  const nameOf = node => node.name ?? node.value;
  const named = specifiers.filter(({type}) => type !== 'ImportNamespaceSpecifier')
    .map(({imported, local}) => [imported ? nameOf(imported) : 'default', local.name]);
  const options = attributes.length ? {with: Object.fromEntries(attributes.map(({key, value}) => [nameOf(key), value.value]))} : {};
  const load = `await __import(${[source.value, options, checked ? named.map(([name]) => name) : []].map(each => JSON.stringify(each))})`;
  const targets = specifiers.filter(({type}) => type === 'ImportNamespaceSpecifier').map(({local}) => local.name);
  if (named.length) targets.push(`{${named.map(([name, local]) => `${JSON.stringify(name)}: ${local}`)}}`);
  return targets.map(target => `var ${target} = ${load};`).join('') || `void ${load};`;
}

// The edits that let a later cell declare the same name.
function* loosen(node) {
  if (node.type === 'ClassDeclaration' && node.id) {
    yield [node.start, node.start, `var ${node.id.name} = `];
    yield [node.end, node.end, ';'];
  } else if (node.kind === 'let' || node.kind === 'const') {
    yield [node.start, node.start + node.kind.length, 'var'.padEnd(node.kind.length)];
    for (const {init, end} of node.declarations) if (!init) yield [end, end, ' = undefined'];
  }
}

// Every line keeps its number. What was TypeScript may import names that are only types, and declare a name again.
module.exports = function rewrite(code, wasTypeScript) {
  const tree = (wasTypeScript || /\b(import|export)\b/.test(code)) && parse(code);
  if (!tree) return code;
  const edits = [], blank = (start, end) => edits.push([start, end, ';' + code.slice(start + 1, end).replace(/./g, ' ')]);
  let imports = '';
  for (let node of tree.body) {
    if (node.type === 'ImportDeclaration') imports += declare(node, !wasTypeScript);
    if (node.type === 'ExportDefaultDeclaration' && !node.declaration.id) {
      edits.push([node.start, node.start + code.slice(node.start).search(/(?<=default)/), '_default =']);
    } else if (/^(Import|Export)\w*Declaration$/.test(node.type)) {
      blank(node.start, node.declaration?.start ?? node.end);
    }
    if (wasTypeScript) edits.push(...loosen(node.declaration ?? node));
  }
  for (const {type, start, end, meta} of walk(tree)) {
    if (type === 'ImportExpression') edits.push([start, start, '__']);
    if (type === 'MetaProperty' && meta.name === 'import') edits.push([start, end, '__import.meta']);
  }
  let script = imports, at = 0;
  for (const [start, end, text] of edits.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    script += code.slice(at, start) + text;
    at = end;
  }
  return script + code.slice(at);
};
