// Preloaded into child processes, so that they load the same TypeORM as jest does when TYPEORM_ALIAS names another.
const Module = require('node:module');
const { isMainThread } = require('node:worker_threads');

const alias = process.env.TYPEORM_ALIAS;
const TYPEORM = /^typeorm(?=\/|$)/;

if (alias) {
  const resolveFilename = Module._resolveFilename;
  Module._resolveFilename = (request, parent, ...rest) =>
    resolveFilename.call(Module, request.replace(TYPEORM, alias), TYPEORM.test(request) ? module : parent, ...rest);

  const hooks = `export const resolve = (name, context, next) => next(name.replace(${TYPEORM}, ${JSON.stringify(alias)}), context);`;
  if (isMainThread) Module.register(`data:text/javascript,${encodeURIComponent(hooks)}`);
}
