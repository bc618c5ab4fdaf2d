// Runs a session's JavaScript cells in one global scope. See control.go for the frames.
(() => {
  'use strict';
  const fs = require('fs'), net = require('net'), util = require('util'), vm = require('vm');
  const control = new net.Socket({fd: 63, readable: true, writable: true});
  const scripts = process.argv[1], rewrite = require(`${scripts}/rewrite.js`);
  process.execArgv.length = 0;
  Object.defineProperty(globalThis, '__import', {value: require(`${scripts}/imports.js`)((specifier, options) => import(specifier, options))});

  // The REPL's own rewriting of top-level await. It is internal, so it may be missing.
  let rewriteAwait = () => null;
  try {
    rewriteAwait = require('internal/repl/await').processTopLevelAwait;
  } catch {}

  // An interrupt can land inside a stream's write and jam it, so these keep no state.
  for (const stream of [process.stdout, process.stderr]) {
    stream.write = (data, ...rest) => {
      const bytes = Buffer.from(data, rest.find(argument => typeof argument === 'string'));
      for (let at = 0; at < bytes.length; ) at += fs.writeSync(stream.fd, bytes, at);
      rest.find(argument => typeof argument === 'function')?.();
      return true;
    };
  }

  let taken = () => {}, fail = null, count = 0;

  function frame(kind, text = '') {
    const payload = Buffer.from(text), head = Buffer.alloc(5, kind);
    head.writeUInt32BE(payload.length, 1);
    return Buffer.concat([head, payload]);
  }

  function publish(kind, text) {
    control.write(frame(kind, text.slice(0, 1 << 20)));
    return new Promise(resolve => (taken = resolve));
  }

  // The source map of each cell that was TypeScript, by its name.
  const maps = new Map();

  function locate(place, name, line, column) {
    const entry = maps.has(name) && new (require('module').SourceMap)(JSON.parse(atob(maps.get(name)))).findEntry(line - 1, column - 1);
    return entry?.originalLine === undefined ? place : `${name}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
  }

  async function evaluate(source) {
    const filename = `<cell ${count}>`, [written, map] = source.split(/^\/\/# sourceMappingURL=data:application\/json;base64,(.*)\n(?![^])/m);
    if (map) maps.set(filename, map);
    const code = rewrite(written, Boolean(map));
    const awaiting = /\bawait\b/.test(code) ? rewriteAwait(code) : null;
    const script = new vm.Script(awaiting ?? code, {filename});
    fs.writeSync(63, frame('b'));
    const value = script.runInThisContext({breakOnSigint: true, displayErrors: false});
    if (awaiting === null) return value;
    const settled = await value;
    return settled && Object.hasOwn(settled, 'value') ? settled.value : settled;
  }

  async function report(error) {
    const text = String(error?.stack ?? util.inspect(error))
      .replace(/\n +at .*(node:|\[eval\]|\/run\/sandfleet\/|<anonymous>\)).*/g, '').replace(/(<cell \d+>):(\d+):(\d+)/g, locate) + '\n';
    process.stderr.write(text);
    await publish('X', [error?.name ?? 'Error', error?.message ?? String(error), text].join('\0'));
  }

  // Changes the working folder, and returns the last one if it is still there.
  function visit(folder) {
    let back;
    try {
      back = process.cwd();
    } catch {}
    try {
      process.chdir(folder);
    } catch {}
    return back;
  }

  async function runCell(payload) {
    let at = 0;
    const word = () => payload.toString('utf8', at, (at = payload.indexOf(0, at) + 1) - 1);
    const [args, settings, length] = word().split(' ').map(Number);
    const folder = word(), back = folder && visit(folder);
    process.argv.splice(1, Infinity, '', ...Array.from({length: args}, word));
    const env = Array.from({length: settings}, () => word().split(/=(.*)/s, 2));
    const before = env.map(([name]) => [name, process.env[name]]);
    Object.assign(process.env, Object.fromEntries(env));

    let status = 0;
    await publish('O', JSON.stringify({'application/vnd.sandfleet.count+json': ++count}));
    try {
      const value = await new Promise((resolve, reject) => {
        fail = reject;
        evaluate(payload.toString('utf8', at, at + length)).then(resolve, reject);
      });
      if (value !== undefined) await publish('V', JSON.stringify({'text/plain': util.inspect(value).slice(0, 1 << 17)}));
    } catch (error) {
      status = 1;
      await report(error);
    }
    fail = null;
    if (back) visit(back);
    for (const [name, value] of before) value === undefined ? delete process.env[name] : (process.env[name] = value);
    control.write(frame('d', String(status)));
  }

  // V8's generator takes no new seed, so a copy of a session gets one that reads the kernel's.
  function reseed() {
    const pool = Buffer.alloc(4096);
    let at = pool.length;
    Math.random = function random() {
      if (at === pool.length) {
        const device = fs.openSync('/dev/urandom');
        fs.readSync(device, pool);
        fs.closeSync(device);
        at = 0;
      }
      return Number(pool.readBigUInt64LE((at += 8) - 8) >> 11n) / 2 ** 53;
    };
  }

  let received = Buffer.alloc(0);
  control.on('end', () => process.exit(0)).on('data', data => {
    received = Buffer.concat([received, data]);
    while (received.length >= 5 && received.length >= 5 + received.readUInt32BE(1)) {
      const end = 5 + received.readUInt32BE(1), kind = String.fromCharCode(received[0]);
      const payload = received.subarray(5, end);
      received = received.subarray(end);
      ({c: runCell, z: reseed}[kind] ?? taken)(payload);
    }
  });
  process.on('SIGINT', () => fail?.(new Error('The cell was interrupted')));
  process.on('uncaughtException', error => (fail ?? console.error)(error));
})();
