const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { installers } = require('./installers');
const { withLock } = require('./lock');
const { isRoot, say } = require('./shell');

const SYSTEM_FOLDERS = ['/usr/local/bin', '/usr/bin', '/usr/sbin'];
const INSTALLED = '.installed';

/** Root's tools stay out of its home folder, which the unprivileged account of a server cannot enter. */
function toolsFolder() {
  if (process.env.TYPEORM_OUTBOX_TOOLS) return path.resolve(process.env.TYPEORM_OUTBOX_TOOLS);
  const cache = isRoot() ? '/var/cache' : process.env.XDG_CACHE_HOME || path.join(os.homedir(), '.cache');
  return path.join(cache, 'typeorm-outbox');
}

const prefixOf = (program) => path.join(toolsFolder(), (program.conda ?? program.debian ?? '').replace(/\W+/g, '-'));

/** Expands the one `*` that a folder may have, highest version first. */
function expand(pattern) {
  const [before, after] = pattern.split('*');
  if (after === undefined) return [pattern];
  const parent = path.dirname(`${before}*`);
  if (!fs.existsSync(parent)) return [];
  return fs
    .readdirSync(parent)
    .map((name) => path.join(parent, name))
    .filter((folder) => folder.startsWith(before))
    .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
    .map((folder) => folder + after);
}

function isExecutable(file) {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

/** The program's path, from PATH, the usual folders or an earlier install of ours. */
function findProgram(program) {
  const prefix = prefixOf(program);
  const usual = [...(program.folders ?? []), ...SYSTEM_FOLDERS];
  const ours = fs.existsSync(path.join(prefix, INSTALLED)) ? ['/bin', '/sbin', ...usual] : [];
  const onPath = (process.env.PATH ?? '').split(path.delimiter).filter(Boolean);
  return [...onPath, ...[...usual, ...ours.map((folder) => prefix + folder)].flatMap(expand)]
    .map((folder) => path.resolve(folder, program.name))
    .find((file) => isExecutable(file) && (program.accept?.(file) ?? true));
}

async function install(program) {
  const prefix = prefixOf(program);
  const failures = [];
  for (const installer of installers) {
    if (!installer.applies(program)) continue;
    say(`Found no usable ${program.name}. Installing ${installer.describe(program, prefix)}.`);
    try {
      fs.rmSync(prefix, { recursive: true, force: true });
      fs.mkdirSync(toolsFolder(), { recursive: true });
      await installer.install(program, prefix);
      if (fs.existsSync(prefix)) fs.writeFileSync(path.join(prefix, INSTALLED), '');
      const file = findProgram(program);
      if (file) return file;
      failures.push(`The install gave no usable ${program.name}.`);
    } catch (error) {
      failures.push(error.message);
    }
  }
  const fixes = [
    program.debian && `install it (on Debian: sudo apt-get install ${program.debian})`,
    program.conda && `put micromamba on PATH, so that conda-forge's ${program.conda} can be installed`,
  ];
  throw new Error([...failures, `${program.name} is needed: ${fixes.filter(Boolean).join(', or ')}.`].join('\n'));
}

/** The program's path. If it is missing, says so and installs it from conda-forge or Debian. */
async function ensureProgram(program) {
  if (!program.conda && !program.debian) throw new Error(`Name a conda or a debian package for ${program.name}.`);
  return findProgram(program) ?? withLock(toolsFolder(), () => findProgram(program) ?? install(program));
}

/** The environment to run a program in: one that was unpacked from Debian needs the libraries unpacked with it. */
function environmentFor(file) {
  const [name] = path.relative(toolsFolder(), file).split(path.sep);
  const libraries = name === '..' ? [] : expand(path.join(toolsFolder(), name, 'usr/lib/*'));
  const folders = libraries.filter((folder) => folder.includes('-linux-'));
  return { ...process.env, ...(folders.length > 0 && { LD_LIBRARY_PATH: folders.join(path.delimiter) }) };
}

module.exports = { ensureProgram, environmentFor, findProgram };
