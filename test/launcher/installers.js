const fs = require('node:fs');
const path = require('node:path');
const { isRoot, run, succeeds } = require('./shell');

const hasApt = () => succeeds('apt-get', ['--version']);

/** Into a folder of ours, from the conda-forge channel alone. */
const condaForge = {
  applies: (program) => program.conda && succeeds('micromamba', ['--version']),
  describe: (program, prefix) => `conda-forge's ${program.conda} into ${prefix}`,
  install: (program, prefix) =>
    run('micromamba', ['create', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge', program.conda]),
};

/** Into a folder of ours, with the dependencies that the system lacks. Needs no root and starts no service. */
const debianUnpacked = {
  applies: (program) => program.debian && program.relocatable && hasApt(),
  describe: (program, prefix) => `Debian's ${program.debian} into ${prefix}`,
  async install(program, prefix) {
    const state = path.join(prefix, 'apt');
    const [lists, archives] = ['lists', 'archives'].map((name) => path.join(state, name));
    for (const folder of [lists, archives]) fs.mkdirSync(path.join(folder, 'partial'), { recursive: true });
    const settings = [`Dir::State::lists=${lists}`, `Dir::Cache=${state}`, 'Debug::NoLocking=1'];
    const apt = (...args) => run('apt-get', [...settings.flatMap((setting) => ['-o', setting]), ...args]);
    await apt('update');
    await apt('install', '-y', '--download-only', '--no-install-recommends', program.debian);
    for (const file of fs.readdirSync(archives).filter((name) => name.endsWith('.deb'))) {
      await run('dpkg-deb', ['--extract', path.join(archives, file), prefix]);
    }
    fs.rmSync(state, { recursive: true });
  },
};

/**
 * System-wide, as root or with a sudo that asks for no password. Never a fallback for a program that can be unpacked:
 * those are servers, and apt would start them as system services.
 */
const debian = {
  applies: (program) =>
    program.debian && !program.relocatable && hasApt() && (isRoot() || succeeds('sudo', ['-n', 'true'])),
  describe: (program) => `Debian's ${program.debian} system-wide, with apt-get`,
  async install(program) {
    const command = ['env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-o', 'DPkg::Lock::Timeout=300'];
    const [file, ...args] = isRoot() ? command : ['sudo', '-n', ...command];
    await run(file, [...args, 'update']);
    await run(file, [...args, 'install', '-y', '--no-install-recommends', program.debian]);
  },
};

/** In the order tried: those that leave the system alone come first. */
module.exports = { installers: [condaForge, debianUnpacked, debian] };
